"""Times one process against two on the same run, and an all-reduce, for docs/distributed.md.

    python benchmarks/processes.py [--rounds 3] [steps=3_000_000]

The machine must be otherwise idle. Round N has seed N.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from running import rlx
from torch import distributed as dist

RUN = ["+experiment=halfcheetah_ppo", "device=cpu", "logger=none"]
TARGET = 1.6
WEIGHTS, REPEATS = (10_000, 1_000_000, 25_000_000), 21


def time_all_reduce(rank: int, file: Path) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{file}", rank=rank, world_size=2)
    for count in WEIGHTS:
        values, seconds = torch.zeros(count), []
        for _ in range(REPEATS):
            dist.barrier()
            began = time.perf_counter()
            dist.all_reduce(values)
            seconds.append(time.perf_counter() - began)
        if rank == 0:
            print(f"An all-reduce of {count:,} weights: {1000 * median(seconds):.3g} ms")
    dist.destroy_process_group()


def whole_run(folder: Path, *overrides: str) -> tuple[float, float]:
    """Its seconds, and its score."""
    began = time.monotonic()
    rlx(*RUN, *overrides, f"hydra.run.dir={folder}")
    seconds = time.monotonic() - began
    return seconds, json.loads((folder / "result.json").read_text())["eval"]["return_mean"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("overrides", nargs="*", help="for both runs")
    args, ratios = parser.parse_args(), []
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(time_all_reduce, (Path(scratch, "store"),), nprocs=2)
        print("| Seed | One process | Its score | Two | Their score | Ratio |\n" + "|---" * 6 + "|")
        for seed in range(args.rounds):
            keys = [*args.overrides, f"seed={seed}"]
            (one, score), (two, theirs) = (
                whole_run(Path(scratch, f"{seed}_{n}"), *keys, f"device.processes={n}")
                for n in (1, 2)
            )
            ratios.append(one / two)
            cells = f"{one:.0f} s | {score:,.0f} | {two:.0f} s | {theirs:,.0f} | {one / two:.2f}"
            print(f"| {seed} | {cells} |", flush=True)
    print(f"Median {median(ratios):.2f}, target {TARGET}")
    return int(median(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
