"""Waiting for submitit's jobs one by one, where Hydra's launcher gives up at the first lost one."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from rlx.sweep import job as jobs
from rlx.util.progress import notice

POLL_SECONDS, QUEUE_SECONDS = 0.5, 10


class Array:
    """One launch's jobs. Once `stop` exists, those that are still queued are cancelled."""

    def __init__(self, submitted: list[Any], stop: Path, on_slurm: bool) -> None:
        self._stop, self._on_slurm = stop, on_slurm
        self._id = submitted[0].job_id.partition("_")[0]
        self._in_queue = {job.job_id for job in submitted}
        self._asked_at, self._cancelled = time.monotonic(), False

    def outcome(self, job: Any) -> list[Any]:
        while not self._is_over(job):
            time.sleep(POLL_SECONDS)
        try:
            if job.paths.result_pickle.exists():
                return list(job.results())
            reason = "was cancelled or lost"
        except Exception as error:
            reason = f"failed ({str(error).strip().splitlines()[0]})"
        if not self._stop.exists():
            notice(f"The launcher's job {job.job_id} {reason}. Its log is {job.paths.stderr}.")
        return [SimpleNamespace(return_value=jobs.INTERRUPTED)]

    def _is_over(self, job: Any) -> bool:
        if not self._on_slurm:
            return bool(job.done())
        # `done` asks sacct, which only complains on a cluster without accounting.
        self._follow_queue()
        return job.job_id not in self._in_queue or bool(job.paths.result_pickle.exists())

    def _follow_queue(self) -> None:
        must_cancel = self._stop.exists() and not self._cancelled
        if not must_cancel and time.monotonic() - self._asked_at < QUEUE_SECONDS:
            return
        self._asked_at = time.monotonic()
        if self._stop.exists():  # each time, since a job may have been requeued meanwhile
            _call("scancel", "--state=PENDING", self._id)
            self._cancelled = True
        listed = _call("squeue", "--noheader", "--array", "--format=%i", f"--jobs={self._id}")
        if listed.returncode == 0 or "Invalid job id" in listed.stderr:
            self._in_queue = set(listed.stdout.split())


@contextmanager
def waiting_for_each(stop: Path, on_slurm: bool) -> Iterator[None]:
    """Hydra's launcher has no other way to reach the jobs that it submits."""
    import submitit

    submit = submitit.AutoExecutor.map_array

    def map_array(executor: Any, *arguments: Any) -> list[Any]:
        array = Array(submitted := submit(executor, *arguments), stop, on_slurm)
        return [SimpleNamespace(results=partial(array.outcome, job)) for job in submitted]

    with mock.patch.object(submitit.AutoExecutor, "map_array", map_array):
        yield


def _call(*command: str) -> "subprocess.CompletedProcess[str]":
    # In a session of its own, so that Ctrl-C does not end it.
    return subprocess.run(
        command, capture_output=True, text=True, check=False, start_new_session=True
    )
