"""Running one job of a sweep. It starts or resumes, so that it can be asked for again."""

import pickle
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.config.stored import overridden, stored_config, stored_job
from rlx.errors import Busy
from rlx.store.folder import RunFolder
from rlx.util.config_keys import RESUME_MAY_CHANGE
from rlx.util.files import locked
from rlx.util.lazy import collect_rarely
from rlx.util.processes import leave_with
from rlx.util.progress import log, notice, prefix_lines

DONE, FAILED, BUSY, INTERRUPTED = 0, 74, 75, 76  # unlike the statuses of a crash


@dataclass(frozen=True)
class Order:
    """What the jobs of one launch share."""

    overrides: tuple[str, ...] = ()
    trust: bool = False

    def config_of(self, job: RunFolder) -> dict[str, Any]:
        read = stored_config if job.config.exists() else stored_job
        return overridden(read(job, self.trust), self.overrides, RESUME_MAY_CHANGE, "resume")

    def is_done(self, job: RunFolder) -> bool:
        extends = any(override.lstrip("+").startswith("steps=") for override in self.overrides)
        return job.read_result()["status"] == "finished" and not extends


def work(job: RunFolder, order: Order) -> int:
    from rlx.api.build import build_checked
    from rlx.api.resume import reopen
    from rlx.config.validate import check_values

    if job.identity() is None:
        raise job.moved()
    if order.is_done(job):  # by an earlier submission that was still in a queue
        return DONE
    try:
        if job.config.exists():
            run = reopen(job.path, order.overrides, order.trust)
        else:
            job.result.unlink(missing_ok=True)  # an attempt that failed before it began
            run = build_checked(check_values(order.config_of(job)), job.path)
        run.label = job.read_job()["label"]
    except Busy as error:
        notice(str(error))
        return BUSY
    except (Exception, SystemExit) as error:
        with job.logging():
            log.exception("The run could not be built.")
        record_failure(job, f"{type(error).__name__}: {error}")
        return FAILED
    try:
        run.train()
    except (Exception, SystemExit) as error:
        record_failure(job, f"{type(error).__name__}: {error}")
        return FAILED
    return DONE


def record_failure(job: RunFolder, reason: str) -> None:
    notice(f"The job in {job.path} failed. {reason}")
    if not job.job.exists():  # it was moved, and must not come back as half a folder
        return
    try:
        with locked(job.path):
            if (result := job.read_result())["status"] != "finished":
                job.write_result(result | {"status": "failed", "error": reason})
    except Busy:
        pass  # another process has taken the job up, and will record how it ends


def _main(parent: str, folder: str, name: str) -> int:
    leave_with(int(parent))
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm's warning, which the parent acts on
    collect_rarely()
    prefix_lines(f"[{name}] ")
    try:
        return work(RunFolder(Path(folder)), pickle.load(sys.stdin.buffer))
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
