"""Times two jobs at once under joblib, and three commands on 1,000 runs; tries the pruners.

python benchmarks/sweeps.py [throughput] [report] [status] [pruning]
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from running import ONE_THREAD, rlx, trained

JOBS = ["-m", "+experiment=cartpole_ppo", "seed=0,1", "logger=none"]
STUDY = [
    *("+experiment=cartpole_ppo", "hydra/sweeper=optuna", "steps=20480", "eval.every=2560"),
    *("algo.epochs=4", "eval.num_envs=20", "algo.lr=tag(log,interval(1e-5,1e-1))"),
    "algo.entropy_weight=tag(log,interval(1e-3,1.0))",
]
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


def status(home: Path) -> str:
    """On copies of a real job."""
    rlx(*JOBS[:2], "steps=1024", "logger=none", f"hydra.sweep.dir={home}")
    sweep = json.loads((home / "sweep.json").read_text())
    sweep["jobs"] = [str(number) for number in range(1000)]
    for name in sweep["jobs"][1:]:
        shutil.copytree(home / "0", home / name, ignore=shutil.ignore_patterns("checkpoints"))
    (home / "sweep.json").write_text(json.dumps(sweep))
    status, runs = (seconds(command, home) for command in ("status", "runs"))
    return f"On 1,000 jobs: rlx status {status:.1f} s, rlx runs {runs:.1f} s"


def pruning(home: Path) -> str:
    """The same random trials under each pruner. The winner's seeds of its own are not counted."""
    lines = []
    for pruner in ("none", "median", "hyperband"):
        keys = {"pruner": pruner, "sampler": "random", "n_trials": 20, "seeds": 1, "final_seeds": 3}
        sweeper = [f"hydra.sweeper.{key}={value}" for key, value in keys.items()]
        rlx(*STUDY, *sweeper, *ONE_THREAD, f"hydra.sweep.dir={home / pruner}")
        jobs = json.loads(rlx("status", home / pruner, "--json"))["jobs"]
        steps = sum(job["step"] for job in jobs if job["job"].startswith("trial_"))
        best = json.loads((home / pruner / "best.json").read_text())
        lines.append(
            f"{pruner}: {steps:,} steps; trial {best['trial']} has {best['final_score']:.0f}"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    parts = {"throughput": throughput, "report": report, "status": status, "pruning": pruning}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            print(parts[name](Path(temporary)))
