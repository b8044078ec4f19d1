"""Speed outside the steady state of learning: short runs, a busy machine, and collecting alone."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from speed.contestants import NAMES, Bench, Timing, spread, verdict
from speed.work import WORK

from rlx.util.processes import usable_cores

Rows = Iterator[list[str]]
SHORT = "sac_halfcheetah", "ppo_pong", "bc_pong", "iql"  # `WHOLE` has the small networks
BUSY = {
    "atari_bc": ("+experiment=atari_bc steps=500", 100),
    "halfcheetah_sac": ("+experiment=halfcheetah_sac algo.warmup_steps=900 steps=2000", 1000),
    "pong_ppo": ("+experiment=pong_ppo steps=10000", 2000),
}
COLLECTING_ENVS, COLLECTED = 32, (10_000, 50_000)


def short_runs(bench: Bench, rounds: int) -> Rows:
    """Whole processes with default settings and an empty cache."""
    for name in SHORT:
        work, counts = WORK[name], {1, usable_cores()}
        peer, ours, theirs = next(iter(work.targets)), [], []
        for _ in range(rounds):
            bench.forget_compiled()
            ours.append(bench.ours(bench.shortened(name)))
            tried = {n: bench.theirs(peer, name, n, window=work.window) for n in counts}
            best, timing = min(tried.items(), key=lambda each: each[1].seconds)
            counts = {best}
            theirs.append(timing)
        ratios = [b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True)]
        yield [
            *(work.title, f"{work.window[1]:,}", _cost(ours), f"{NAMES[peer]} {_cost(theirs)}"),
            *(spread(ratios), verdict(median(ratios), 1)),
        ]


def _cost(timings: list[Timing]) -> str:
    seconds = median(timing.seconds for timing in timings)
    return f"{seconds:.1f} s, {max(timing.peak_bytes for timing in timings) / 1e9:.2f} GB"


def beside_a_busy_process(bench: Bench, rounds: int) -> Rows:
    for name, (typed, since) in BUSY.items():
        settings = [*typed.split(), "device=cpu", "eval.episodes=0"]
        idle, busy = [], []
        for _ in range(rounds):
            idle.append(bench.ours(settings, since).rate)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
                try:
                    busy.append(bench.ours(settings, since).rate)
                finally:
                    other.kill()
        shares = [a / b for a, b in zip(busy, idle, strict=True)]
        rates = f"{median(idle):,.0f}", f"{median(busy):,.0f}"
        yield [f"`{name}`", *rates, spread(shares), verdict(median(shares), 0.4)]


def collecting(bench: Bench, rounds: int) -> Rows:
    """DQN's warm-up plays at random, and checks and stores every step."""
    first, last = COLLECTED
    common = f"algo=dqn env=atari env.id=ALE/Breakout-v5 env.num_envs={COLLECTING_ENVS} device=cpu"
    common += f" steps={last} algo.warmup_steps={2 * last} eval.episodes=0"
    rates: dict[str, list[float]] = {"bare": [], "async": [], "native": []}
    for _ in range(rounds):
        rates["bare"].append(_bare_loop())
        for vector in ("async", "native"):
            rates[vector].append(bench.ours([*common.split(), f"env.vector={vector}"], first).rate)
    bare = rates.pop("bare")
    for vector, ours in rates.items():
        ratios = [a / b for a, b in zip(ours, bare, strict=True)]
        figures = f"{median(ours):,.0f}", f"{median(bare):,.0f}", spread(ratios)
        yield [f"`{vector}`", *figures, verdict(median(ratios), 0.85)]


def _bare_loop() -> float:
    envs = AtariVectorEnv("breakout", COLLECTING_ENVS, repeat_action_probability=0.25)
    envs.reset(seed=0)
    first, last = (steps // COLLECTING_ENVS for steps in COLLECTED)
    for number, actions in enumerate(
        np.random.default_rng(0).integers(4, size=(last, envs.num_envs))
    ):
        if number == first:
            started = time.monotonic()
        envs.step(actions)
    return (last - first) * COLLECTING_ENVS / (time.monotonic() - started)


CONDITIONS = {"short": short_runs, "busy": beside_a_busy_process, "collecting": collecting}
