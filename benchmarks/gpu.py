"""Times rlx and Stable-Baselines3 on one GPU, and has rlx win Pong there.

    make bench-gpu [ARGS="sac_halfcheetah pong_won"]

Stable-Baselines3 goes into `.peers`, unless this Python has sb3-contrib. `--device cpu` tries the
script itself without a GPU.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from speed.contestants import Bench, verdict


class Row(NamedTuple):
    settings: str
    window: tuple[int, int]
    peers_window: tuple[int, int]  # shorter, since each takes longer
    published: float | None = None  # LeanRL's steps a second on an H100


MUJOCO = "env.id=HalfCheetah-v5 network.hidden=[256,256] batch.size=256 algo.warmup_steps=900"
ROWS = {
    "ppo_pong": Row("+experiment=atari_ppo env.vector=async", (8000, 48_000), (2000, 10_000), 6809),
    "sac_halfcheetah": Row(f"algo=sac {MUJOCO}", (2000, 7000), (1000, 2000), 725),
    "td3_halfcheetah": Row(f"algo=td3 {MUJOCO}", (2000, 7000), (1000, 2000), 936),
    "bc_pong": Row("", (500, 3000), (100, 1000)),
    "ppo_pointmass": Row(
        "+experiment=pointmass_ppo env.num_envs=4096 batch.size=8192",
        (2**18, 2**23),
        (2**17, 2**19),
    ),
}
PONG = "+experiment=pong_ppo env.num_envs=64 batch.size=512 steps=2_000_000"
PONG_SCORE, PONG_SECONDS = 18, 300


def compared(bench: Bench, name: str) -> str:
    row = ROWS[name]
    settings = row.settings.split() or bench.shortened(name)
    settings += [f"device={bench.device}", "device.compile=true", "eval.episodes=0"]
    ours = bench.ours([*settings, f"steps={row.window[1]}"], row.window[0]).rate
    theirs = bench.theirs("sb3", name, 1, window=row.peers_window).rate
    target = verdict(ours, row.published) if row.published else "none"
    return f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} | {target} |"


def pong_won(bench: Bench) -> str:
    seconds = bench.ours([*PONG.split(), f"device={bench.device}"]).seconds
    score = json.loads((bench.home / "run/result.json").read_text())["eval"]["return_mean"]
    missed = " (missed)" * (score < PONG_SCORE or seconds > PONG_SECONDS)
    return (
        f"\nPong: {score:+.1f} in {seconds:.0f} s, against +{PONG_SCORE} in {PONG_SECONDS}{missed}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*ROWS, "pong_won"], metavar="WORK")
    parser.add_argument("--device", default="cuda")
    args, lines = parser.parse_args(), []
    print("| Work | rlx, a second | SB3 | Ratio | LeanRL |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(Path(home), args.device)
        for name in args.names:
            lines.append(pong_won(bench) if name == "pong_won" else compared(bench, name))
            print(lines[-1], flush=True)
    return int(any("missed" in line for line in lines))


if __name__ == "__main__":
    sys.exit(main())
