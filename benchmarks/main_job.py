"""Runs the main job from an empty cache, and prints its score, time and peak memory by seed.

python benchmarks/main_job.py [SEED ...]
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from running import watched

MOST_SECONDS, MOST_BYTES = 360, 3e9
LEAST_SCORE, LEAST_MEDIAN = 8, 12


def measure(seed: int) -> tuple[float, bool]:
    with tempfile.TemporaryDirectory() as home:
        empty = {name: str(Path(home, name)) for name in ("MINARI_DATASETS_PATH", "RLX_CACHE_DIR")}
        command = [sys.executable, "-m", "rlx", "+experiment=atari_bc", f"seed={seed}"]
        variables = os.environ | empty | {"WANDB_MODE": "offline"}
        _, seconds, peak = watched([*command, "hydra.run.dir=run"], cwd=home, env=variables)
        result = json.loads(Path(home, "run", "result.json").read_text())

    clone, baselines = result["eval"]["return_mean"], result["baselines"]
    scores = f"{clone:+.1f} | {baselines['dataset']:+.1f} | {baselines['random']:+.1f}"
    print(f"| {seed} | {scores} | {seconds:.0f} s | {peak / 1e9:.2f} GB |", flush=True)
    return clone, clone > LEAST_SCORE and seconds <= MOST_SECONDS and peak < MOST_BYTES


if __name__ == "__main__":
    print(
        "| Seed | Clone | Demonstrator | Random | Time | Peak memory |\n|---|---|---|---|---|---|"
    )
    scores, met = zip(*(measure(int(seed)) for seed in sys.argv[1:] or (0, 1, 2)), strict=True)
    sys.exit(not (all(met) and statistics.median(scores) >= LEAST_MEDIAN))
