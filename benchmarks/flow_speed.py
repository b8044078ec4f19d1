"""Updates a second of `algo=flow`, against the same network and update in plain torch.

    python benchmarks/flow_speed.py [--threads 2] [--rounds 5]

Both draw batches from the obstacle demonstrations, which torch has ready as tensors of chunks.
Compiling is left out of the time.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import rlx

UPDATES, TARGET = 300, 1.5


def in_plain_torch(run: Any) -> Callable[[], None]:
    policy, steps = run.algorithm.policy, run.experience.buffer
    every = steps.read(np.arange(len(steps)))
    observations, (chunks, known) = policy.normalizer(every.observation), policy.targets(every)
    actor, average = copy.deepcopy(run.algorithm.trained.actor), copy.deepcopy(policy.actor)
    weights, averages = list(actor.parameters()), list(average.parameters())
    optimizer, size = torch.optim.Adam(weights, 1e-3, fused=True), run.config["batch"]["size"]

    def update() -> None:
        rows = torch.randint(len(chunks), (size,))
        chunk, mask, t = chunks[rows], known[rows], torch.rand(size)
        noise = torch.randn_like(chunk)
        velocity = actor(observations[rows]).velocity(noise.lerp(chunk, t[:, None, None]), t)
        loss = ((velocity - (chunk - noise)).square().mean(-1) * mask).sum() / mask.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(averages, weights, 1e-3)

    return update


def rate(update: Callable[[], Any]) -> float:
    started = time.perf_counter()
    for _ in range(UPDATES):
        update()
    return UPDATES / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    device = ["device=cpu", f"device.threads={args.threads}", "device.compile=true"]
    config = rlx.compose(["+experiment=obstacle_flow", "logger=none", *device])
    with tempfile.TemporaryDirectory() as folder:
        run = rlx.build(config, folder)
        with run.plan.parts.device.activated():
            updates = [lambda: run.algorithm.update(run.experience, 1)]
            rate(updates[0])
            updates.append(in_plain_torch(run))
            rate(updates[1])
            rounds = [[rate(update) for update in updates] for _ in range(args.rounds)]
    ours, theirs = (statistics.median(each) for each in zip(*rounds, strict=True))
    ratios = sorted(one / other for one, other in rounds)
    print(f"rlx {ours:.0f}, torch {theirs:.0f} updates a second")
    print(f"{statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    return int(statistics.median(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
