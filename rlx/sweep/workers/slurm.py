"""Running jobs through submitit. Hydra's own `launch` would give up at the first lost job."""

import subprocess
import time
from pathlib import Path
from typing import Any

from hydra.core.singleton import Singleton

from rlx.sweep import job as jobs
from rlx.util.progress import notice

POLL_SECONDS, QUEUE_SECONDS = 0.5, 10


def launch(launcher: Any, cluster: str, listed: list[list[str]], stop: Path) -> list[int]:
    """Each job's exit status. Hydra's `launcher` holds the keys, and is what a worker calls."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf  # type: ignore[import-untyped]

    keys = {
        key if hasattr(BaseQueueConf, key) else f"{cluster}_{key}": value
        for key, value in launcher.params.items()
    }
    requeues = keys.pop("slurm_max_num_timeout", 0)
    executor = submitit.AutoExecutor(
        keys.pop("submitit_folder"), cluster, slurm_max_num_timeout=requeues
    )
    executor.update_parameters(**keys)
    state = Singleton.get_state()
    calls = [(job, "hydra.sweep.dir", n, str(n), state) for n, job in enumerate(listed)]
    submitted = executor.map_array(launcher, *zip(*calls, strict=True))
    return list(map(Array(submitted, stop, cluster == "slurm").outcome, submitted))


class Array:
    """One launch's jobs. Once `stop` exists, those that are still queued are cancelled."""

    def __init__(self, submitted: list[Any], stop: Path, on_slurm: bool) -> None:
        self._stop, self._on_slurm = stop, on_slurm
        self._id = submitted[0].job_id.partition("_")[0]
        self._in_queue = {job.job_id for job in submitted}
        self._asked_at, self._cancelled = time.monotonic(), False

    def outcome(self, job: Any) -> int:
        while not self._is_over(job):
            time.sleep(POLL_SECONDS)
        reason = "was cancelled or lost"
        if job.paths.result_pickle.exists():
            try:
                returned = job.results()[0]
            except Exception as error:
                reason = f"failed ({str(error).strip().splitlines()[0]})"
            else:
                return int(returned.return_value)
        if not self._stop.exists():
            notice(f"The launcher's job {job.job_id} {reason}. Its log is {job.paths.stderr}.")
        return jobs.INTERRUPTED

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


def _call(*command: str) -> "subprocess.CompletedProcess[str]":
    # In a session of its own, so that Ctrl-C does not end it.
    return subprocess.run(
        command, capture_output=True, text=True, check=False, start_new_session=True
    )
