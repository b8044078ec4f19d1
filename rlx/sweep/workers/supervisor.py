"""What a launcher's worker does: it gives the job a process of its own, and watches over it.

So a job that crashes takes no other with it, and none inherits anything from the one before.
"""

import os
import pickle
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlx.run.signals import handling
from rlx.store.folder import RunFolder
from rlx.sweep import job as jobs
from rlx.sweep.order import Order
from rlx.sweep.workers.gpus import VISIBLE
from rlx.util.processes import cause_of_death, leave_with, start_module
from rlx.util.progress import notice

POLL_SECONDS = 0.2
REQUEUE_SECONDS = 120


@dataclass(frozen=True)
class Supervisor:
    order: Order
    stop: Path  # a file that the sweep's own process makes, since a signal reaches no other host
    variables: dict[str, str]  # for a worker that has not inherited the driver's
    hides_gpus: bool  # submitit's local executor overwrites the driver's list of them
    visible: str | None = field(default_factory=lambda: os.environ.get(VISIBLE))
    directory: Path = field(default_factory=Path.cwd)
    driver: int = field(default_factory=os.getpid)

    def run(self, job: RunFolder, name: str) -> int:
        if os.getppid() == self.driver:  # one of joblib's, which would take the others with it
            leave_with(self.driver)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: None)
        if self.stop.exists():
            return jobs.INTERRUPTED
        if self.hides_gpus:
            os.environ.pop(VISIBLE, None)
            os.environ.update({} if self.visible is None else {VISIBLE: self.visible})
        requeue = signal.getsignal(signal.SIGUSR2)  # submitit's, if this is its worker
        if not callable(requeue):
            return self._watched(job, name, [])

        # SIGUSR2 warns of the time limit. SIGTERM is a pre-emption or a scancel, and submitit
        # ignores it. Neither reaches the job's own process.
        warnings: list[int] = []
        with handling(lambda number, _: warnings.append(number), (signal.SIGUSR2, signal.SIGTERM)):
            status = self._watched(job, name, warnings)
            # To return now would tell submitit that the job is over, though Slurm may requeue it.
            deadline = time.monotonic() + REQUEUE_SECONDS
            while status == jobs.INTERRUPTED and not self.stop.exists():
                if signal.SIGUSR2 in warnings:
                    requeue(signal.SIGUSR2, None)
                if signal.SIGUSR2 in warnings or time.monotonic() > deadline:
                    break
                time.sleep(POLL_SECONDS)
            return status

    def _watched(self, job: RunFolder, name: str, warnings: list[int]) -> int:
        def must_stop() -> bool:
            return bool(warnings) or self.stop.exists()

        status = self._in_process(job, name, self.order, must_stop)
        if status == jobs.NEEDS_GPU:  # finding that out started CUDA, which fixes a process's GPUs
            status = self._in_process(job, name, replace(self.order, needs_gpu=True), must_stop)

        if status == jobs.DISK_FULL:
            with suppress(OSError):
                self.stop.touch()  # the other jobs would meet it too
        if status in (jobs.FAILED, jobs.BUSY, jobs.INTERRUPTED, jobs.PAUSED, jobs.DISK_FULL):
            return status
        if status == jobs.DONE and job.read_result()["status"] == "finished":
            return status
        reason = f"Its process {cause_of_death(status)}."
        # One SIGKILL may be a user's or a scheduler's. A second is most likely for want of memory.
        killed = job.path / ".killed"
        first_kill = -status == signal.SIGKILL and not killed.exists()
        if first_kill:
            killed.touch()
        if first_kill or -status in (signal.SIGTERM, signal.SIGUSR2):
            notice(f"The job in {job.path} was stopped. {reason}")
            return jobs.INTERRUPTED
        jobs.record_failure(job, reason)
        return jobs.FAILED

    def _in_process(
        self, job: RunFolder, name: str, order: Order, must_stop: Callable[[], bool]
    ) -> int:
        if must_stop():
            return jobs.INTERRUPTED
        options: Any = {"stdin": subprocess.PIPE, "cwd": self.directory}
        arguments = jobs.__name__, str(job.path), name
        process = start_module(*arguments, variables=self.variables, **options)
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:
            pickle.dump(order, process.stdin)
        while process.poll() is None and not must_stop():
            time.sleep(POLL_SECONDS)
        process.terminate()
        return process.wait()
