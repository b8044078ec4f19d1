"""Finding the values that only follow a run's seed, as in `init_from=runs/${seed}`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rlx.reporting.runs import Found

SEED = "${seed}"
SOURCES = ("init_from", "teacher", "opponents.runs", "dataset.id")


def with_seeds_named(runs: Sequence[Found]) -> list[Found]:
    """With `${seed}` put back, where each of several seeds has a value of its own."""
    seeds_with: dict[tuple[str, str], set[str]] = {}
    for run in runs:
        for key, value in run.setting.items():
            if key in SOURCES or "seed" in key.rpartition(".")[2]:
                seeds_with.setdefault((key, value), set()).add(run.keys["seed"])
    options = {
        (key, value): _templates(value, *seeds)
        for (key, value), seeds in seeds_with.items()
        if len(seeds) == 1
    }
    uses = Counter((key, each) for (key, _), templates in options.items() for each in templates)
    named = {}
    for (key, value), templates in options.items():
        if shared := [each for each in templates if uses[key, each] > 1]:
            named[key, value] = max(shared, key=lambda each: uses[key, each])

    def renamed(keys: dict[str, str]) -> dict[str, str]:
        return {key: named.get((key, value), value) for key, value in keys.items()}

    if not named:
        return list(runs)
    return [replace(run, keys=renamed(run.keys), setting=renamed(run.setting)) for run in runs]


def _templates(value: str, seed: str) -> list[str]:
    """With one, or the last few, of the numbers that equal the seed replaced."""
    parts, templates = re.split(r"(\d+)", value), []
    places = [place for place, part in enumerate(parts) if part == seed]
    for chosen in {
        *((place,) for place in places),
        *(tuple(places[n:]) for n in range(len(places))),
    }:
        templates.append("".join(SEED if n in chosen else part for n, part in enumerate(parts)))
    return sorted(templates)
