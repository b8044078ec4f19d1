"""The scores of the flow policy and of DAgger, on seeds 0 to 2 and one thread.

python benchmarks/imitation.py obstacle
python benchmarks/imitation.py pusht --zarr PATH
python benchmarks/imitation.py dagger [--teacher RUN]
"""

import argparse
import math
import statistics
import sys
from pathlib import Path

from running import rlx, trained

from rlx.datasets.minari.locate import minari_folder

PUSHT = "rlx/pusht/human-v0"
# The score, the first setting's target for it, and the settings to compare.
WORK = {
    "obstacle": (
        "success",
        0.9,
        ["", "algo=bc", "algo=bc algo.chunk=1 algo.execute=1"],
    ),
    "pusht": ("reward", 0.88, [""]),
    "dagger": ("return_mean", -math.inf, ["", "algo.beta=1"]),
}
EXPERIMENTS = {"obstacle": "obstacle_flow", "pusht": "pusht_flow", "dagger": "lunarlander_dagger"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=list(WORK))
    parser.add_argument("--zarr", help="the published PushT demonstrations, to import once")
    parser.add_argument("--teacher", type=Path, help="by default, lunarlander_qrdqn is trained")
    parser.add_argument("--out", type=Path, default=Path("outputs/imitation"))
    args = parser.parse_args()
    common = [f"+experiment={EXPERIMENTS[args.work]}"]
    if args.zarr and not minari_folder(PUSHT).exists():
        rlx("import", args.zarr, "--id", PUSHT, "--env", "gym_pusht/PushT-v0")
    if args.work == "dagger":
        if args.teacher is None:
            args.teacher = args.out / "teacher"
            trained(args.teacher, "+experiment=lunarlander_qrdqn")
        common.append(f"teacher='{args.teacher}'")

    name, target, settings = WORK[args.work]
    medians = []
    for number, setting in enumerate(settings):
        folders = [args.out / args.work / f"{number}_{seed}" for seed in range(3)]
        results = [
            trained(folder, *common, *setting.split(), f"seed={seed}")["eval"]
            for seed, folder in enumerate(folders)
        ]
        scores = [(each | each.get("info", {}))[name] for each in results]
        medians.append(statistics.median(scores))
        print(setting or "as shipped", name, *(f"{x:.3f}" for x in scores), results[0].get("info"))
    return int(medians[0] < target or medians[0] < medians[-1])


if __name__ == "__main__":
    sys.exit(main())
