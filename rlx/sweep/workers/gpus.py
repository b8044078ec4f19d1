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
    """A job's place on `wanted` of the `gpus`. It is locks, which the system frees if it dies."""

    def __init__(self, gpus: list[str], limit: int | None, wanted: int = 1) -> None:
        self._gpus, self._limit, self._wanted = gpus, limit, wanted
        self._folder = Path(tempfile.gettempdir(), f"rlx-gpus-{os.getuid()}")
        self._held: list[BaseFileLock] = []

    def take(self) -> str | None:
        """Those with the fewest jobs, as CUDA takes their list. None if too many have `limit`."""
        with FileLock(self._folder / "counting"):
            jobs = {gpu: self._jobs_on(gpu) for gpu in self._gpus}
            chosen = sorted(jobs, key=jobs.__getitem__)[: self._wanted]
            if self._limit is not None and jobs[chosen[-1]] >= self._limit:
                return None
            for gpu in chosen:
                paths = (self._folder / f"{quote(gpu, safe='')}-{number}" for number in count())
                self._held.append(next(filter(None, map(_acquired, paths))))
            return ",".join(chosen)

    def wait(self) -> str:
        while (gpus := self.take()) is None:
            notice(f"Waiting for a GPU with fewer than jobs_per_gpu={self._limit} jobs.", once=True)
            time.sleep(POLL_SECONDS)
        return gpus

    def release(self) -> None:
        while self._held:
            self._held.pop().release()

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
