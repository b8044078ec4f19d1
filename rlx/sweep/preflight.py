"""Checking a sweep's jobs before the first starts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from omegaconf import DictConfig

from rlx.config.compose import Composer, explained
from rlx.errors import UserError
from rlx.store.folder import RunFolder
from rlx.sweep.folder import Sweep, kind_of
from rlx.sweep.inputs import kept_source
from rlx.sweep.job_file import Job
from rlx.sweep.launcher import launcher_of
from rlx.sweep.snapshot import take_snapshot
from rlx.sweep.writing import undone_on_error
from rlx.util.config_keys import digest, flat
from rlx.util.files import require_writable
from rlx.util.progress import log, muted

ON_THIS_MACHINE = ("basic", "joblib", "local")


def new_sweep(config: DictConfig) -> Sweep:
    """Nothing is written yet."""
    with explained():
        folder = RunFolder(config.hydra.sweep.dir)
    require_writable(folder.path, "Choose another hydra.sweep.dir.")
    folder.require_unused()
    return Sweep(folder.path, *launcher_of(config))


@contextmanager
def beginning(sweep: Sweep, composer: Composer, jobs: Sequence[Job]) -> Iterator[None]:
    """Checks `jobs`, and takes the snapshot. If the block fails, nothing of the sweep is left."""
    check_fit(sweep, jobs)
    with undone_on_error(sweep.path):
        sweep.path.mkdir(parents=True, exist_ok=True)
        take_snapshot(sweep, composer, [job.config for job in jobs])
        yield


def check_fit(sweep: Sweep, jobs: Iterable[Job]) -> None:
    """Refuses a job whose parts do not fit together."""
    from rlx.api.build import check_parts

    here = kind_of(sweep.launcher) in ON_THIS_MACHINE
    distinct = {digest(flat(job.config | {"seed": 0})): job for job in jobs}
    for job in distinct.values():
        label, config = job.label, job.config
        device = config["device"] if here else config["device"] | {"name": "cpu"}
        try:
            with muted():
                check_parts(config | {"device": device}, kept_source(sweep.path, config))
        except UserError as error:
            raise type(error)(f"With {label}: {error}" if label else str(error)) from None
        except Exception:
            # An error in the user's own code fails that job alone, which records the traceback.
            log.debug("A job could not be tried.", exc_info=True)


def search_space(config: DictConfig) -> list[str]:
    """The overrides that `hydra.sweeper.params` stands for."""
    with explained():
        return [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
