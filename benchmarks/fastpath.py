"""Times a run with every speed trick, and with each left out. A trick must earn 10% somewhere.

    python benchmarks/fastpath.py [WORK ...] [--rounds 3]

The work is that of `make bench`. The machine must be otherwise idle.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from speed.contestants import Bench
from speed.work import WORK

TRICKS = ("cpu_replay", "matmul", "numpy_policy", "compiled_rollout")
LEAST_WORTH = 1.1
LEAVING_ONE_OUT = """
import os
from rlx.fastpath.tricks import Tricks

allows = Tricks.allows
Tricks.allows = lambda self, trick: trick != os.environ["LEFT_OUT"] and allows(self, trick)
"""


def worth(bench: Bench, name: str, rounds: int) -> dict[str, float]:
    """For each trick, and for all together, the speed with it over the speed without."""
    settings = [*bench.settings(name, "float32"), "imports=[leaving_one_out]"]

    def rate(left_out: str) -> float:
        os.environ["LEFT_OUT"] = left_out
        fastpath = f"device.fastpath={left_out != 'all'}"
        return bench.ours([*settings, fastpath], WORK[name].window[0]).rate

    rates = [{each: rate(each) for each in ("none", *TRICKS, "all")} for _ in range(rounds)]
    return {each: median(r["none"] / r[each] for r in rates) for each in (*TRICKS, "all")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["ppo_halfcheetah", "dqn_cartpole", "sac_halfcheetah", "ppo_in_torch"]
    parser.add_argument("names", nargs="*", default=default, metavar="WORK")
    parser.add_argument("--rounds", type=int, default=3)
    args, rows = parser.parse_args(), []
    print(f"| Work | {' | '.join(f'`{trick}`' for trick in TRICKS)} | All |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as home:
        Path(home, "leaving_one_out.py").write_text(LEAVING_ONE_OUT)
        for name in args.names:
            rows.append(row := worth(Bench(Path(home)), name, args.rounds))
            print(f"| {WORK[name].title} |", *(f"{x:.2f} |" for x in row.values()), flush=True)
    return int(any(max(row[trick] for row in rows) < LEAST_WORTH for trick in TRICKS))


if __name__ == "__main__":
    sys.exit(main())
