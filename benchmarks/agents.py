"""Trains the shipped experiments with several agents, and prints the table of docs/agents.md.

    python benchmarks/agents.py [EXPERIMENT ...] [--jobs 2] [--out outputs/agents]

The games are then played against searches that share no code with rlx. Finished runs are kept.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper
from running import trained

import rlx

SEEDS, GAMES_A_SIDE = range(3), 100
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Blanked(BaseParallelWrapper):
    """The speaker says the same, whatever it chooses."""

    def step(self, actions: dict[str, Any]) -> Any:
        return super().step(actions | {"speaker_0": 0})


@cache
def minimax(own: frozenset[int], other: frozenset[int]) -> int:
    """The value of a tic-tac-toe position for the player to move, who holds the cells `own`."""
    if any(other.issuperset(line) for line in LINES):
        return -1
    free = set(range(9)) - own - other
    return max((-minimax(other, own | {cell}) for cell in free), default=0)


def lost_to_minimax(run: Path) -> float:
    """Of all games that minimax can play from either seat, with every choice among equal moves."""
    env = rlx.load_env(run)

    def losses(seat: str, policy: Any, moves: list[int]) -> Iterator[bool]:
        env.reset(seed=0)
        for move in moves:
            env.step(move)
        if all(env.terminations.values()):
            yield env.rewards[seat] < 0
            return
        if env.agent_selection == seat:
            replies = [int(policy(env.observe(seat)))]
        else:
            own, other = frozenset(moves[-2::-2]), frozenset(moves[-1::-2])
            free = sorted(set(range(9)) - own - other)
            replies = [x for x in free if -minimax(other, own | {x}) == minimax(own, other)]
        for reply in replies:
            yield from losses(seat, policy, [*moves, reply])

    seats = env.possible_agents
    games = [lost for seat in seats for lost in losses(seat, rlx.load_policy(run, agent=seat), [])]
    print(f"{run}: {sum(games)} of {len(games)} games lost", file=sys.stderr)
    return sum(games)


def as_bits(discs: np.ndarray) -> int:
    """Seven bits for each column, from the bottom up. The top one stays empty."""
    return sum(1 << (7 * column + 5 - row) for row, column in np.argwhere(discs).tolist())


def has_four(discs: int) -> bool:
    return any(discs & discs >> n & discs >> 2 * n & discs >> 3 * n for n in (1, 6, 7, 8))


def negamax(own: int, other: int, depth: int) -> dict[int, int]:
    """Each open column's value in Connect Four: 1 wins, and -1 loses, within `depth` moves."""
    values = {}
    for column in range(7):
        if (height := ((own | other) >> 7 * column & 0b111111).bit_count()) < 6:
            won = has_four(after := own | 1 << (7 * column + height))
            replies = {} if won or depth == 1 else negamax(other, after, depth - 1)
            values[column] = 1 if won else -max(replies.values(), default=0)
    return values


def won_against_search(run: Path) -> float:
    """The share of games. The search wins if it can, avoids a loss in one, and else draws lots."""
    env, rng, wins = rlx.load_env(run), np.random.default_rng(0), []
    for seat in env.possible_agents:
        policy = rlx.load_policy(run, agent=seat)
        for _ in range(GAMES_A_SIDE):
            env.reset(seed=0)
            while not all(env.terminations.values()):
                seen = env.observe(env.agent_selection)
                if env.agent_selection == seat:
                    env.step(int(policy(seen)))
                else:
                    values = negamax(
                        *(as_bits(seen["observation"][..., n]) for n in (0, 1)), depth=2
                    )
                    env.step(rng.choice([x for x in values if values[x] == max(values.values())]))
            wins.append(env.rewards[seat] > 0)
    return float(np.mean(wins))


class Row(NamedTuple):
    experiment: str
    measure: str
    of: Callable[[Path, dict[str, Any]], float]  # a run's folder and its scores
    is_enough: Callable[[float], bool] = lambda median: True
    blanked: bool = False


def mean_return(run: Path, scores: dict[str, Any]) -> float:
    return float(scores["return_mean"])


def won_against_random(run: Path, scores: dict[str, Any]) -> float:
    return float(scores["wins"] / (scores["wins"] + scores["draws"] + scores["losses"]))


ROWS = [
    Row("spread_ppo", "an agent's return", mean_return, lambda x: x >= -16),
    Row("speaker_listener_ppo", "an agent's return", mean_return),
    Row("speaker_listener_ppo", "the same, messages blanked", mean_return, blanked=True),
    Row("foraging_ppo", "both returns", lambda *run: 2 * mean_return(*run), lambda x: x >= 0.9),
    Row("tictactoe_dqn", "lost to minimax", lambda run, _: lost_to_minimax(run), lambda x: not x),
    Row("connect_four_dqn", "won against random", won_against_random, lambda x: x >= 0.99),
    Row(
        "connect_four_dqn",
        "won against a search of depth two",
        lambda run, _: won_against_search(run),
        lambda x: x > 0.5,
    ),
]


def run_of(experiment: str, blanked: bool, seed: int, out: Path) -> tuple[Path, dict[str, Any]]:
    folder = out / f"{experiment}{'_blanked' * blanked}_{seed}"
    wrapper = ["wrapper.apply.blank._target_=agents.Blanked"] * blanked
    return folder, trained(folder, f"+experiment={experiment}", f"seed={seed}", *wrapper)["eval"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a thread each")
    parser.add_argument("--out", type=Path, default=Path("outputs/agents"))
    args = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # so that the runs find `Blanked`

    rows = [row for row in ROWS if row.experiment in (args.experiments or [row.experiment])]
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {
            kind: [pool.submit(run_of, *kind, seed, args.out) for seed in SEEDS]
            for kind in dict.fromkeys((row.experiment, row.blanked) for row in rows)
        }
    print("| Experiment | Measure | Seeds 0, 1, 2 | Median |\n|---|---|---|---|")
    missed = False
    for row in rows:
        scores = [row.of(*run.result()) for run in runs[row.experiment, row.blanked]]
        missed |= (short := not row.is_enough(median := statistics.median(scores)))
        each = "; ".join(f"{score:.3g}" for score in scores)
        print(
            f"| `{row.experiment}` | {row.measure} | {each} | {median:.3g}{' (missed)' * short} |"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
