"""Cross-play tables: every run of a game plays with, or against, every other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.errors import ConfigError
from rlx.reporting.groups import AGAINST, Group
from rlx.reporting.names import Names
from rlx.reporting.runs import Found


@dataclass(frozen=True)
class Entrant:
    group: str
    seed: int
    folder: Path
    name: str


@dataclass(frozen=True)
class CrossPlay:
    env: str
    is_game: bool  # in a team, nobody wins
    entrants: list[Entrant]
    results: list[list[dict[str, Any]]]  # of the row's run, as `eval.against` has them

    def cell(self, row: int, column: int) -> str:
        result = self.results[row][column]
        outcomes = f" ({result['wins']}-{result['draws']}-{result['losses']})"
        return f"{result['return_mean']:.2f}" + outcomes * self.is_game

    @property
    def caption(self) -> str:
        if not self.is_game:
            return "The mean return of the row's agents, with the column's as their partners."
        return "The mean return of the row's run against the column's, from each side in turn."


def cross_play(
    groups: Sequence[Group], names: Names, overrides: Sequence[str], trust: bool
) -> list[CrossPlay]:
    games: dict[str, list[tuple[str, Found]]] = {}
    for group in groups:
        for env, runs in group.runs.items():
            for run in sorted(runs, key=lambda run: int(run.keys["seed"])):
                if run.keys.get("env.name") == "pettingzoo":
                    games.setdefault(env.partition(AGAINST)[0], []).append((group.label, run))
    games = {env: runs for env, runs in games.items() if len(runs) > 1}
    if not games:
        raise ConfigError("--cross-play needs two or more finished runs of one PettingZoo env.")

    from rlx.api.cross_play import play_each_other  # which imports torch

    return [
        CrossPlay(
            env,
            any(run.is_game for _, run in runs),
            _entrants(runs, names),
            play_each_other([run.folder for _, run in runs], overrides, trust),
        )
        for env, runs in games.items()
    ]


def _entrants(runs: list[tuple[str, Found]], names: Names) -> list[Entrant]:
    counts, entrants = Counter(label for label, _ in runs), []
    for label, run in runs:
        seed = int(run.keys["seed"])
        name = names.short(label) + f", seed {seed}" * (counts[label] > 1)
        entrants.append(Entrant(label, seed, run.folder, name))
    return entrants
