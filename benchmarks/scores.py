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
    without: str = ""  # an override that takes the experiment's feature away, to compare


ROWS = {
    "cartpole_ppo": Row(100_000, 5, "500", 500),
    "cartpole_dqn": Row(50_000, 5, "500", 475),
    "cartpole_pqn": Row(500_000, 3, "none", 475),
    "acrobot_dqn": Row(100_000, 5, "-77", -85),
    "mountaincar_dqn": Row(120_000, 5, "-101", -115),
    "pendulum_ppo": Row(100_000, 5, "-172", -200),
    "pendulum_sac": Row(20_000, 5, "-157", -170),
    "pendulum_td3": Row(20_000, 5, "-152", -170),
    "cartpole_memory_ppo": Row(100_000, 3, "500", 475),
    "pendulum_memory_ppo": Row(100_000, 5, "-218", -250),
    "doorkey_ppo": Row(100_000, 3, "0.964", 0.95),
    "taxi_dqn": Row(40_000, 3, "about 8 is optimal", 7, "spec.action_mask=null"),
    "pointmaze_sac": Row(14_000, 3, "none", 0.9, "batch=transitions"),
    "lunarlander_ppo": Row(1_000_000, 3, "242", 230),
    "hopper_ppo": Row(1_000_000, 3, "2,410", 2200),
    "pong_ppo": Row(3_000_000, 3, "none", 15),
    "halfcheetah_sac": Row(100_000, 3, "9,535 at 1M", None),
    "halfcheetah_crossq": Row(100_000, 3, "8,112 in its paper", 1.25 * 4990),  # of SAC's median
    "pendulum_rlpd_sac": Row(6000, 3, "none", -157),  # the median of pendulum_sac
    "halfcheetah_tqc": Row(100_000, 3, "none", 4990),  # SAC's median
    "lunarlander_qrdqn": Row(300_000, 3, "238 in XuanCe", 230),
    "minatar_dqn": Row(1_000_000, 3, "about 9 by MinAtar's authors", None),
    "rainbow": Row(1_000_000, 3, "none", 14),
    "pendulum_drq": Row(4000, 3, "none", -300, "augment=none ~augment.pixels"),
    "multiroom_episodic_ppo": Row(300_000, 3, "none", 0.7, "addons=[]"),
    "mountaincar_rnd_ppo": Row(200_000, 3, "none", None, "addons=[]"),
    "cartpole_gail_ppo": Row(100_000, 3, "none", 475),
    "pendulum_gail_sac": Row(20_000, 3, "none", None),
    "halfcheetah_constraint_ppo": Row(400_000, 3, "none", None, "addons=[]"),
    "halfcheetah_constraint_sac": Row(50_000, 3, "none", None, "addons=[]"),
}


def score(name: str, override: str, seed: int, out: Path) -> float:
    setting = [
        f"+experiment={name}",
        *override.split(),
        f"seed={seed}",
        f"steps={ROWS[name].steps}",
    ]
    folder = out / (f"{name}_without" if override else name) / str(seed)
    scores = trained(folder, *setting)["eval"]
    mean: float = scores["return_mean"]
    print(f"{name} {override}, seed {seed}: {mean:.4g}", scores.get("info") or "", file=sys.stderr)
    return mean


def shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 30 else f"{value:.3g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(ROWS), metavar="EXPERIMENT")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a thread each")
    parser.add_argument("--out", type=Path, default=Path("outputs/scores"))
    args = parser.parse_args()

    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {
            (name, override): [
                pool.submit(score, name, override, seed, args.out)
                for seed in range(ROWS[name].seeds)
            ]
            for name in args.experiments
            for override in dict.fromkeys(["", ROWS[name].without])
        }
    print("| Experiment | Steps | Seeds 0, 1, ... | Median | Target | Reference |")
    print("|---|---|---|---|---|---|")
    missed = False
    for (name, override), futures in runs.items():
        row, scores = ROWS[name], [future.result() for future in futures]
        if override:
            name, row = f"{name} {override}", row._replace(target=None)
        median = statistics.median(scores)
        short = row.target is not None and median < row.target
        missed |= short
        target = "none" if row.target is None else f"{row.target:,}{' (missed)' * short}"
        each = "; ".join(map(shown, scores))
        cells = f"`{name}`", f"{row.steps:,}", each, shown(median), target, row.reference
        print("|", " | ".join(cells), "|")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
