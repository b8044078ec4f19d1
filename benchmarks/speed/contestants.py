"""One timed process of rlx or of a peer."""

import json
import os
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from running import PEERS, peer_python, watched, write_for_d3rlpy
from speed.playing import record
from speed.work import WORK

import rlx
from rlx.store.metrics import read_curves

RATE = "time/steps_per_second"
FULL_LENGTH = 10_000_000
NAMES = {"sb3": "SB3", "sbx": "SBX", "d3rlpy": "d3rlpy", "rl_games": "rl_games", "rejax": "Rejax"}
IN_JAX = ("sbx", "rejax")


class Timing(NamedTuple):
    rate: float  # steps a second in the steady state
    seconds: float
    peak_bytes: int


def verdict(ratio: float, target: float) -> str:
    return f"{target:g}{' (missed)' * (ratio < target)}"


def spread(ratios: list[float]) -> str:
    return f"**{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"


class Bench:
    """Keeps datasets, runs and the compile cache in `home`."""

    def __init__(self, home: Path, device: str = "cpu") -> None:
        self.home, self.device = home, device
        os.environ["RLX_CACHE_DIR"] = str(home / "cache")
        os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

    def forget_compiled(self) -> None:
        shutil.rmtree(self.home / "compiled", ignore_errors=True)

    def shortened(self, name: str) -> list[str]:
        """The work up to the end of its window, with no evaluation."""
        work = WORK[name]
        settings = [*work.settings.split(), f"device={self.device}", "eval.episodes=0"]
        if work.offline:
            settings += ["dataset=minari", f"dataset.id={self.data(name)}", "env=none"]
        return [*settings, f"steps={work.window[1]}"]

    def settings(self, name: str, precision: str) -> list[str]:
        """With the device's settings as `auto` chooses them for a run of full length."""
        settings = [*self.shortened(name), f"device.precision={precision}"]
        device = rlx.build(rlx.compose([*settings, f"steps={FULL_LENGTH}"])).config["device"]
        return [*settings, *(f"device.{key}={device[key]}" for key in ("threads", "compile"))]

    def ours(self, settings: list[str], since: int = 0, cache: str = "float32") -> Timing:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.home / "compiled" / cache)
        shutil.rmtree(run := self.home / "run", ignore_errors=True)
        command = [sys.executable, "-m", "rlx", *settings, f"hydra.run.dir={run}"]
        _, seconds, peak = watched(command, cwd=self.home)
        rates = read_curves(run / "metrics.jsonl", [RATE])[RATE]
        steps = [step for step in sorted(rates) if step >= since]
        steady = sum((after - before) / rates[after] for before, after in pairwise(steps))
        return Timing((steps[-1] - steps[0]) / steady, seconds, peak)

    def theirs(self, peer: str, name: str, threads: int, **job: Any) -> Timing:
        job |= {"peer": peer, "name": name, "threads": threads, "device": self.device}
        if name in WORK and WORK[name].offline:
            job["data"] = f"{self.data(name)}.npz"
        script = PEERS / f"{'sb3' if peer == 'sbx' else peer}_speed.py"
        # JAX takes as many threads as it has cores.
        cores = sorted(os.sched_getaffinity(0))[-threads:] if peer in IN_JAX else None
        printed, seconds, peak = watched(
            [peer_python(peer), script, json.dumps(job)],
            cwd=self.home,
            preexec_fn=cores and (lambda: os.sched_setaffinity(0, cores)),
        )
        return Timing(float(printed.splitlines()[-1]), seconds, peak)

    def data(self, name: str) -> Path:
        if not (folder := self.home / name).exists():
            record(WORK[name].env, folder)
            write_for_d3rlpy([str(folder)], folder.with_suffix(".npz"))
        return folder
