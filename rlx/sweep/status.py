"""How far each job of a sweep has come. It reads little, and imports nothing heavy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlx.errors import ConfigError
from rlx.store.folder import RunFolder
from rlx.store.heartbeat import last_beat
from rlx.store.search import run_folders
from rlx.sweep.changes import Change, pending
from rlx.sweep.folder import Sweep
from rlx.sweep.job_file import overrides_and_steps
from rlx.sweep.overrides import steps_in


@dataclass
class JobStatus:
    job: str  # its folder, from the one that was asked about
    status: str
    overrides: list[str] = field(default_factory=list)
    step: int = 0
    steps: int | None = None
    metric: str | None = None  # the one that `score` is the latest value of
    score: float | None = None
    seconds_left: float | None = None
    host: str | None = None
    error: str | None = None


def statuses(folder: str) -> list[JobStatus]:
    """Of a grid's jobs, or of whatever runs lie under `folder`."""
    root = RunFolder(folder)
    sweep = Sweep.read(root.path, trust=True) if root.sweep.exists() else None  # nothing is run
    if sweep is not None and sweep.study is None:
        return grid_statuses(sweep)
    home = root.path.resolve()
    paths = sorted(run_folders([folder]), key=_in_number_order)
    if not paths and sweep is None:
        raise ConfigError(f"There is no run under {folder}.")
    names = [path.relative_to(home) if path.is_relative_to(home) else path for path in paths]
    return [status_of(RunFolder(path), str(name)) for path, name in zip(paths, names, strict=True)]


def grid_statuses(sweep: Sweep) -> list[JobStatus]:
    """A job whose folder was deleted waits for the next resume, which writes it again."""
    return [
        status_of(job, name, sweep.changes)
        if (job := sweep.job(name)).path.exists()
        else JobStatus(name, "waiting", error="Its folder has been deleted.")
        for name in sweep.jobs
    ]


def status_of(job: RunFolder, name: str, changes: Sequence[Change] = ()) -> JobStatus:
    try:
        result, beat = job.read_result(), last_beat(job.path)
        found = JobStatus(
            name, job.status(result), step=int(result["steps"]), error=result.get("error")
        )
        if job.job.exists() or not job.config.exists():
            found.overrides, found.steps = overrides_and_steps(job)
        _add_progress(found, result, beat)
        if (steps := steps_in(pending(changes, job))) is not None and steps > found.step:
            found.steps = steps
            found.status = "waiting" if found.status == "finished" else found.status
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return JobStatus(name, "unreadable", error=str(error))
    return found


def _add_progress(found: JobStatus, result: dict[str, Any], beat: dict[str, Any]) -> None:
    found.steps, found.host = beat.get("steps", found.steps), beat.get("host")
    found.metric, found.score = beat.get("metric"), beat.get("score")
    if found.status in ("running", "killed"):
        found.step = beat.get("step", found.step)
    if found.status == "running" and beat.get("rate"):
        found.seconds_left = max(beat["steps"] - found.step, 0) / beat["rate"]
    if found.status == "finished":
        found.steps = found.step
        if result["eval"]:
            found.metric, found.score = "eval/return_mean", result["eval"]["return_mean"]


def _in_number_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]
