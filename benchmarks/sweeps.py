"""Times two jobs at once against one at a time under joblib, and a report on 1,000 runs.

python benchmarks/sweeps.py [throughput] [report]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from running import rlx, trained

JOBS = ["-m", "+experiment=cartpole_ppo", "seed=0,1", "logger=none"]
ENVS, SETTINGS, SEEDS, ROWS = 10, 10, 10, 100


def seconds(*arguments: object) -> float:
    started = time.monotonic()
    rlx(*arguments)
    return time.monotonic() - started


def throughput(home: Path) -> str:
    one, two = (
        seconds(
            *JOBS,
            "hydra/launcher=joblib",
            f"hydra.launcher.n_jobs={n}",
            f"hydra.sweep.dir={home}/{n}",
        )
        for n in (1, 2)
    )
    return f"Two jobs: {one:.1f} s in turn, {two:.1f} s at once, so {one / two:.2f} times as fast"


def report(home: Path) -> str:
    """On copies of a real run's record, each with made-up scores."""
    real, rng = home / "real", np.random.default_rng(0)
    result = trained(real, "+experiment=cartpole_ppo", "steps=1024")
    config = yaml.safe_load((real / "config.yaml").read_text())
    row = json.loads((real / "metrics.jsonl").read_text().splitlines()[0])
    for env, setting, seed in np.ndindex(ENVS, SETTINGS, SEEDS):
        (folder := home / "runs" / f"{env}_{setting}_{seed}").mkdir(parents=True)
        config["env"]["id"], config["algo"]["lr"], config["seed"] = f"Env{env}-v0", setting, seed
        scores = rng.normal(setting, 10, ROWS).cumsum()
        result["eval"]["return_mean"] = scores[-1]
        rows = [row | {"step": 1000 * n, "train/return": x} for n, x in enumerate(scores)]
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "result.json").write_text(json.dumps(result))
        (folder / "system.json").write_text((real / "system.json").read_text())
        (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    took = seconds("report", home / "runs", "--out", home / "report")
    return f"A report on {ENVS * SETTINGS * SEEDS:,} runs of {ROWS} rows: {took:.1f} s"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("throughput", "report"):
        with tempfile.TemporaryDirectory() as temporary:
            print({"throughput": throughput, "report": report}[name](Path(temporary)))
