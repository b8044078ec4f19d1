"""Running one job of a sweep. It starts or resumes, so that it can be asked for again."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rlx.config.validate import check_values
from rlx.errors import Busy, CannotWrite
from rlx.reproducibility.imports import freeze
from rlx.run.signals import Paused
from rlx.store.folder import RunFolder
from rlx.sweep.changes import note_finished
from rlx.sweep.inputs import changed_dataset, dataset_of, kept_source
from rlx.sweep.order import Order, with_overrides
from rlx.sweep.overrides import without_steps
from rlx.sweep.workers.gpus import VISIBLE, Place, visible_gpus
from rlx.sweep.writing import is_full_disk
from rlx.util.files import locked
from rlx.util.lazy import collect_rarely
from rlx.util.processes import leave_with
from rlx.util.progress import log, muted, notice, prefix_lines
from rlx.util.secrets import hidden

if TYPE_CHECKING:
    from rlx.run.plan import Plan
    from rlx.run.run import Run

# Unlike the statuses of a crash.
DONE, FAILED, BUSY, INTERRUPTED, PAUSED, NEEDS_GPU, DISK_FULL = 0, 74, 75, 76, 77, 78, 79
MAY_USE_GPU = ("auto", "cuda")


def work(job: RunFolder, order: Order) -> int:
    """With several GPUs or a `jobs_per_gpu`, it needs a process in which CUDA has not started."""
    if job.identity() is None:
        raise job.moved()
    if order.is_done(job):  # by an earlier submission that was still in a queue
        return DONE
    device, limit, processes = order.placement(job)
    gpus = visible_gpus() if order.shares_gpus and device in MAY_USE_GPU else []
    place = Place(gpus, limit, processes)
    try:
        if gpus:
            gpu = place.wait() if device == "cuda" or order.needs_gpu else place.take()
            if gpu is None and _would_use_gpu(job, order):
                return NEEDS_GPU
            if gpu is not None and len(gpus) > 1:
                os.environ[VISIBLE] = gpu
        return _train(job, order, place)
    except OSError as error:
        if not is_full_disk(error):
            raise
        _leave_as_stopped(job)
        return DISK_FULL
    finally:
        place.release()


def _train(job: RunFolder, order: Order, place: Place) -> int:
    try:
        run = _opened(job, order)
    except Busy as error:
        notice(str(error))
        return BUSY
    except (Exception, SystemExit) as error:
        if is_full_disk(error):
            raise
        with job.logging():
            log.exception("The run could not be built.")
        record_failure(job, f"{type(error).__name__}: {error}")
        return FAILED
    if run.config["device"]["name"] != "cuda":
        place.release()
    try:
        run.train()
    except Paused:
        return PAUSED
    except (Exception, SystemExit) as error:
        if is_full_disk(error):
            raise
        record_failure(job, f"{type(error).__name__}: {error}")
        return FAILED
    note_finished(order.changes, job)
    return DONE


def _opened(job: RunFolder, order: Order) -> "Run":
    from rlx.api.resume import reopen
    from rlx.run.run import Occasion, Run

    code = order.code.folder.name if order.code else None
    occasion = Occasion(
        label=job.read_job()["label"], sweep_code=code, evaluations=order.evaluations
    )
    if job.config.exists():
        run = reopen(job.path, order.overrides_for(job), order.trust, occasion, code="at hand")
    else:
        run = Run(_first_plan(job, order), job, occasion)
    name, dataset = dataset_of(job.read_job()["config"]), run.plan.task.dataset
    if dataset and name and order.datasets.get(name) not in (None, dataset.content_hash):
        raise changed_dataset(dataset.name)
    return run


def _first_plan(job: RunFolder, order: Order) -> "Plan":
    """A job that starts after a resume changed `steps` is the run that it would have been before.

    Whatever follows `steps`, such as the tasks' lengths or an `auto`, is settled at the first
    value, as it was for the jobs that had started.
    """
    from rlx.api.build import plan_for, require_whole_sequence

    job.result.unlink(missing_ok=True)  # an attempt that failed before it began
    job.require_unused()
    others = without_steps(order.overrides_for(job))
    require_whole_sequence(config := check_values(with_overrides(order.stored_config(job), others)))
    origin, steps = kept_source(order.sweep, config), check_values(order.config_of(job))["steps"]
    if steps != config["steps"]:
        with muted():
            config = check_values(plan_for(config, job.path, origin).config | {"steps": steps})
        gc.collect()  # the first plan's buffer
    return plan_for(config, job.path, origin)


def _would_use_gpu(job: RunFolder, order: Order) -> bool:
    """What `device=auto` comes to, found without putting anything on a GPU."""
    from rlx.api.build import fitted_parts

    try:
        config = check_values(order.config_of(job))
        origin = job.path if job.config.exists() else kept_source(order.sweep, config)
        with muted():
            return fitted_parts(config, origin).device.name == "cuda"
    except (Exception, SystemExit):
        return True  # it fails again in its turn, and records why


def _leave_as_stopped(job: RunFolder) -> None:
    """A full disk is not the job's fault, so a plain resume takes it up."""
    with suppress(CannotWrite):
        if (result := job.read_result())["status"] == "failed":
            job.write_result(result | {"status": "interrupted", "error": None})


def record_failure(job: RunFolder, reason: str) -> None:
    notice(f"The job in {job.path} failed. {hidden(reason)}")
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
        freeze((order := pickle.load(sys.stdin.buffer)).code)
        return work(RunFolder(Path(folder)), order)
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
