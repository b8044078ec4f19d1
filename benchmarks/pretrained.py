"""Cloning behind a frozen model: with stored features, and with every batch encoded anew.

    python benchmarks/pretrained.py [--model microsoft/resnet-18] [--size 112]

The data is Pendulum from pixels. `algo.shift` makes the run encode each batch.
"""

import argparse
import os
import sys
import tempfile
import time

import rlx
from rlx.cli import main as command

QUIET = ["logger=none", "device=cpu", "eval.episodes=0"]
TARGET = 10


def seconds(steps: int, *overrides: str) -> tuple[float, float]:
    """Of building the run, and of training it."""
    started = time.monotonic()
    run = rlx.build(rlx.compose([*QUIET, *overrides, f"steps={steps}"]))
    built = time.monotonic()
    run.train()
    return built - started, time.monotonic() - built


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="microsoft/resnet-18")
    parser.add_argument("--size", default="112")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        os.environ |= {"MINARI_DATASETS_PATH": home, "RLX_CACHE_DIR": home}
        command([*QUIET, "env.id=Pendulum-v1", "env.pixels=84", "steps=1", "hydra.run.dir=source"])
        command(["collect", "source", "--id", "pixels-v0", "--episodes", "10", "--random"])
        cloning = ["algo=bc", "dataset=minari", "dataset.id=pixels-v0", "algo.validation=0"]
        cloning += ["batch.size=64", "network.image=pretrained", f"network.model={args.model}"]
        cloning += [f"network.model_size={args.size}"]
        _, anew = seconds(10, *cloning, "algo.shift=[1,1]")
        encoding, stored = seconds(2000, *cloning)
    print(f"Every batch encoded: {10 / anew:.2f} updates a second")
    print(f"Stored features: {2000 / stored:.0f}, after {encoding:.0f} s for the 2,000 frames")
    whole = 2000 * anew / 10 / (encoding + stored)
    print(f"2,000 updates, with that encoding: {whole:.0f} times as fast; the target is {TARGET}")
    return int(whole < TARGET)


if __name__ == "__main__":
    sys.exit(main())
