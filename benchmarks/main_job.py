"""Runs the main job from an empty cache, and prints its score, time and peak memory by seed.

python benchmarks/main_job.py [SEED ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

MOST_SECONDS, MOST_BYTES = 360, 3e9


def resident_bytes(root: psutil.Process) -> int:
    """Of the run and its helpers (W&B's service, ffmpeg) together."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total


def measure(seed: int) -> bool:
    with tempfile.TemporaryDirectory() as home:
        empty = {name: str(Path(home, name)) for name in ("MINARI_DATASETS_PATH", "RLX_CACHE_DIR")}
        command = [sys.executable, "-m", "rlx", "+experiment=atari_bc", f"seed={seed}"]
        started, peak = time.monotonic(), 0
        process = psutil.Popen(
            [*command, "hydra.run.dir=run"],
            cwd=home,
            env=os.environ | empty | {"WANDB_MODE": "offline"},
            stdout=sys.stderr,
        )
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.2)
        seconds = time.monotonic() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        result = json.loads(Path(home, "run", "result.json").read_text())

    clone, baselines = result["eval"]["return_mean"], result["baselines"]
    scores = f"{clone:+.1f} | {baselines['dataset']:+.1f} | {baselines['random']:+.1f}"
    print(f"| {seed} | {scores} | {seconds:.0f} s | {peak / 1e9:.2f} GB |", flush=True)
    return clone > 0 and seconds <= MOST_SECONDS and peak < MOST_BYTES


if __name__ == "__main__":
    print(
        "| Seed | Clone | Demonstrator | Random | Time | Peak memory |\n|---|---|---|---|---|---|"
    )
    met = [measure(int(seed)) for seed in sys.argv[1:] or (0, 1, 2)]
    sys.exit(not all(met))
