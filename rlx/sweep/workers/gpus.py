"""Spreading the jobs that run on one machine over its GPUs."""

import os
import shutil
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path
from urllib.parse import quote

from filelock import BaseFileLock, FileLock, Timeout

from rlx.util.progress import notice

VISIBLE = "CUDA_VISIBLE_DEVICES"
POLL_SECONDS = 0.2


def visible_gpus() -> list[str]:
    if VISIBLE in os.environ:
        names = (name.strip() for name in os.environ[VISIBLE].split(","))
        return [name for name in names if name and name != "-1"]
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []


class Place:
    """A job's place on one of `gpus`. It is a lock, which the system frees if the job dies."""

    def __init__(self, gpus: list[str], limit: int | None) -> None:
        self._gpus, self._limit = gpus, limit
        self._folder = Path(tempfile.gettempdir(), f"rlx-gpus-{os.getuid()}")
        self._held: BaseFileLock | None = None

    def take(self) -> str | None:
        """The GPU with the fewest jobs, or None if all have `limit`."""
        with FileLock(self._folder / "counting"):
            jobs = {gpu: self._jobs_on(gpu) for gpu in self._gpus}
            gpu = min(jobs, key=jobs.__getitem__)
            if self._limit is not None and jobs[gpu] >= self._limit:
                return None
            paths = (self._folder / f"{quote(gpu, safe='')}-{number}" for number in count())
            self._held = next(filter(None, map(_acquired, paths)))
            return gpu

    def wait(self) -> str:
        while (gpu := self.take()) is None:
            notice(f"Waiting for a GPU with fewer than jobs_per_gpu={self._limit} jobs.", once=True)
            time.sleep(POLL_SECONDS)
        return gpu

    def release(self) -> None:
        if self._held is not None:
            self._held.release()

    def _jobs_on(self, gpu: str) -> int:
        locks = [_acquired(path) for path in self._folder.glob(f"{quote(gpu, safe='')}-*")]
        for lock in filter(None, locks):
            lock.release()
        return locks.count(None)


def _acquired(path: Path) -> BaseFileLock | None:
    try:
        (lock := FileLock(path)).acquire(blocking=False)
    except Timeout:
        return None
    return lock
