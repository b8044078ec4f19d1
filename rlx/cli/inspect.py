"""`rlx inspect DATASET`."""

import json
from typing import Any

import numpy as np

from rlx.cli.arguments import parser_for
from rlx.cli.summary import show, table
from rlx.util.progress import size_text

BINS, BAR = 8, 30


def main(arguments: list[str]) -> None:
    parser = parser_for("inspect")
    parser.add_argument("dataset", metavar="DATASET", help="a Minari id or a dataset's folder")
    parser.add_argument("--json", action="store_true", help="print it all as JSON")
    args = parser.parse_args(arguments)

    from rlx.datasets.minari.reader import StoredDataset
    from rlx.datasets.summary import describe

    dataset = StoredDataset(args.dataset)
    found = describe(dataset)
    env, references = found["env"], found["reference_scores"]
    ends = (
        f"{found['terminated']:,} terminated, {found['episodes'] - found['terminated']:,} timed out"
    )
    returns = f"{_spread(found['return'])}\n{_histogram(found['returns'])}"
    rows = [
        ("Dataset", f"{found['id']}, {size_text(found['bytes'])} in {found['folder']}"),
        ("Env", f"{env['id']} {json.dumps(env['kwargs'])}" if env else "none named"),
        ("Observation", dataset.spec.observation),
        ("Action", dataset.spec.action),
        ("Episodes", f"{found['episodes']:,} ({ends}), {found['steps']:,} steps"),
        ("References", "{:g} to {:g}".format(*references) if references else "none"),
        ("Length", _spread(found["length"])),
        ("Return", returns if found["has_rewards"] else "it has no rewards"),
    ]
    show(json.dumps(found) if args.json else table(rows))


def _spread(spread: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.5g}" for name, value in spread.items())


def _histogram(values: list[float]) -> str:
    counts, edges = np.histogram(values, min(BINS, len(set(values))))
    bars = ["#" * int(length) for length in np.ceil(BAR * counts / counts.max())]
    return "\n".join(
        f"{low:>9.5g} to {high:<9.5g} {bar:<{BAR}} {count}"
        for low, high, bar, count in zip(edges, edges[1:], bars, counts, strict=False)
    )
