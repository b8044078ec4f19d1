"""`rlx diff A B`."""

import json
import re

from rlx.api.diff import diff_runs
from rlx.cli.arguments import StoreRun, parser_for
from rlx.cli.summary import columns, printable, show

FORMAT = 1
PARTS = ("config", "code", "versions", "score")


def main(arguments: list[str]) -> None:
    parser = parser_for("diff")
    for name in "AB":
        parser.add_argument(name, action=StoreRun, help="a run's folder, or last for the newest")
    parser.add_argument("--json", action="store_true", help="print the differences as JSON")
    args = parser.parse_args(arguments)
    found = diff_runs(args.A, args.B)
    if args.json:
        show(json.dumps({"format": FORMAT, **found}))
        return
    runs = zip("AB", found["runs"], strict=True)
    blocks = ["\n".join(f"{name}: {printable(run)}" for name, run in runs)]
    for part in PARTS:
        rows = [[key, *_cells(values, part == "score")] for key, values in found[part].items()]
        title = part.capitalize()
        blocks.append(columns([title, "A", "B"], rows) if rows else f"{title}: the same")
    for lines in found["files"].values():
        blocks.append("\n".join(printable(line.expandtabs(4)) for line in lines))
    show("\n\n".join(blocks))


def _cells(values: list[str | None], is_score: bool) -> list[str]:
    """Scores are rounded, unless that would hide their difference."""
    cells = ["(absent)" if value is None else value or '""' for value in values]
    short = [f"{float(x):.6g}" if re.fullmatch(r"-?\d+\.\d+(e.\d+)?", x) else x for x in cells]
    return short if is_score and short[0] != short[1] else cells
