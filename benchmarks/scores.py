"""Trains the shipped online experiments on several seeds, and prints the rows of their pages.

    python benchmarks/scores.py [EXPERIMENT ...] [--jobs 2] [--out outputs/scores]

Finished runs are kept and interrupted ones resumed, so the command can be stopped and repeated.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from running import trained


class Row(NamedTuple):
    steps: int
    seeds: int
    reference: str  # a single run in RL Baselines3 Zoo's benchmark
    target: float | None  # for the median seed


ROWS = {
    "cartpole_ppo": Row(100_000, 5, "500", 500),
    "cartpole_dqn": Row(50_000, 5, "500", 475),
    "cartpole_pqn": Row(500_000, 5, "none", 475),
    "acrobot_dqn": Row(100_000, 5, "-77", -85),
    "mountaincar_dqn": Row(120_000, 5, "-101", -115),
    "pendulum_ppo": Row(100_000, 5, "-172", -200),
    "pendulum_sac": Row(20_000, 5, "-157", -170),
    "pendulum_td3": Row(20_000, 5, "-152", -170),
    "lunarlander_ppo": Row(1_000_000, 3, "242", 230),
    "hopper_ppo": Row(1_000_000, 3, "2,410", 2200),
    "pong_ppo": Row(1_000_000, 3, "21 at 10M, without sticky actions", 15),
    "halfcheetah_sac": Row(100_000, 3, "9,535 at 1M", None),
}


def score(name: str, seed: int, out: Path) -> float:
    setting = f"+experiment={name}", f"seed={seed}", f"steps={ROWS[name].steps}"
    mean: float = trained(out / name / str(seed), *setting)["eval"]["return_mean"]
    print(f"{name}, seed {seed}: {mean:.1f}", file=sys.stderr)
    return mean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(ROWS), metavar="EXPERIMENT")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a thread each")
    parser.add_argument("--out", type=Path, default=Path("outputs/scores"))
    args = parser.parse_args()

    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {
            name: [pool.submit(score, name, seed, args.out) for seed in range(ROWS[name].seeds)]
            for name in args.experiments
        }
    print("| Experiment | Steps | Seeds 0, 1, ... | Median | Target | Reference |")
    print("|---|---|---|---|---|---|")
    missed = False
    for name, futures in runs.items():
        row, scores = ROWS[name], [future.result() for future in futures]
        median = statistics.median(scores)
        short = row.target is not None and median < row.target
        missed |= short
        target = "none" if row.target is None else f"{row.target:,}{' (missed)' * short}"
        each = "; ".join(f"{value:,.0f}" for value in scores)
        print(f"| `{name}` | {row.steps:,} | {each} | {median:,.0f} | {target} | {row.reference} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
