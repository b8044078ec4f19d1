"""Times the check of a million transitions, and weighs a step of Atari replay.

python benchmarks/data.py
"""

import statistics
import time

import psutil
import torch

import rlx
from rlx.batch import EpisodeBatch
from rlx.spec import Bounded, EnvSpec, Unbounded
from rlx.store.metrics import Meter

TRANSITIONS, EPISODE, ATARI_STEPS = 1_000_000, 1000, 20_000


def seconds_to_check() -> float:
    spec = EnvSpec(Unbounded((17,)), Bounded(-1, 1, (6,)))
    seen, truncated = spec.observation.rand([TRANSITIONS + 1]), torch.zeros(TRANSITIONS, dtype=bool)
    truncated[EPISODE - 1 :: EPISODE] = True
    fields = seen[:-1], spec.action.rand([TRANSITIONS]), torch.rand(TRANSITIONS), seen[1:]
    times = []
    for _ in range(5):
        started = time.perf_counter()
        EpisodeBatch(
            spec,
            *fields,
            truncated & False,
            truncated,
            lengths=[EPISODE] * (TRANSITIONS // EPISODE),
        )
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def bytes_per_atari_step() -> float:
    """The process's growth while random play fills the buffer, in a game of short lives."""
    setting = ["+experiment=atari_dqn", "env.id=ALE/Breakout-v5", "logger=none"]
    experience, process = rlx.build(rlx.compose(setting)).experience, psutil.Process()
    with experience.opened():
        for step in range(1000 + ATARI_STEPS):
            if step == 1000:
                before = process.memory_info().rss
            experience.advance(step, Meter())
        return (process.memory_info().rss - before) / ATARI_STEPS


if __name__ == "__main__":
    print(f"Checking {TRANSITIONS:,} transitions of 17 numbers: {seconds_to_check():.2f} s")
    print(f"Atari replay: {bytes_per_atari_step():,.0f} bytes a step")
