"""A sweep over every combination of the given values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, read_write

from rlx.config.compose import Composer, explained, settle
from rlx.errors import ConfigError
from rlx.sweep.axes import Axes, applicable
from rlx.sweep.folder import Sweep
from rlx.sweep.overrides import as_typed
from rlx.sweep.preflight import check_fit, new_sweep, search_space
from rlx.sweep.snapshot import take_snapshot
from rlx.sweep.writing import removed_on_error, undone_on_error
from rlx.util.config_keys import digest, flat
from rlx.util.progress import Progress


class Job(NamedTuple):
    name: str
    label: str
    overrides: list[str]
    config: dict[str, Any]


class Cell(NamedTuple):
    """A job that has no folder yet."""

    label: str
    composer: Composer
    composed: DictConfig
    config: dict[str, Any]

    def job(self, number: int) -> Job:
        job = self.composed.hydra.job
        with read_write(self.composed.hydra):
            job.num, job.id = number, str(number)
            job.override_dirname = job.override_dirname.replace("++", "")  # as the user typed them
        HydraConfig.instance().set_config(self.composed)
        with explained():
            name = str(self.composed.hydra.sweep.subdir)
        return Job(name, self.label, of_job(self.composer.typed), self.config)


def plan(composer: Composer, config: DictConfig) -> Sweep:
    """Checks every job, and then writes them down."""
    sweep, axes = new_sweep(config), composer.axes(search_space(config))
    sweep.grid = {"axes": axes, "config_dirs": composer.folders, "config_name": composer.name}
    sweep.changes, distinct = [], dict[str, Job]()
    wanted = applicable(composer, axes, list(product(*axes)))
    for cell in composed_cells(composer, axes, wanted):
        if (setting := digest(flat(cell.config))) not in distinct:  # a value may be the default
            distinct[setting] = cell.job(len(distinct))
    check_folders(sweep, jobs := list(distinct.values()))
    check_fit(sweep, [(job.label, job.config) for job in jobs])
    with undone_on_error(sweep.path):
        sweep.path.mkdir(parents=True, exist_ok=True)
        take_snapshot(sweep, composer.with_overrides(wanted[0]), [job.config for job in jobs])
        write(sweep, jobs)
    return sweep


def composed_cells(composer: Composer, axes: Axes, wanted: list[list[str]]) -> Iterator[Cell]:
    swept = {as_typed(override) for axis in axes if len(axis) > 1 for override in axis}
    with Progress("Checking", len(wanted), "jobs") as progress:
        for number, overrides in enumerate(wanted, 1):
            own = [each.lstrip("+") for each in overrides if each in swept]
            label = " ".join(each for each in own if not each.startswith("seed="))
            job = composer.with_overrides(overrides)
            yield Cell(label, job, composed := job.compose(), settle(composed, job.origin))
            progress.update(number)


def check_folders(sweep: Sweep, jobs: Sequence[Job]) -> None:
    names = [*sweep.jobs, *(job.name for job in jobs)]
    path, count = Counter(sweep.job(name).path for name in names).most_common(1)[0]
    if count > 1:
        raise ConfigError(
            f"hydra.sweep.subdir gives {count} jobs the folder {path}. "
            "Put ${hydra.job.num} in it."
        )
    for new in jobs:
        sweep.job(new.name).require_unused()


def of_job(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if not override.lstrip("+~").startswith("hydra")]


def write(sweep: Sweep, jobs: Sequence[Job], own: bool = True) -> None:
    """`sweep.json` comes last, so a job is in the sweep only once it can be run."""
    with removed_on_error([sweep.job(job.name).path for job in jobs]):
        for job in jobs:
            sweep.job(job.name).write_job(job.config, job.label, job.overrides)
        sweep.jobs = list(dict.fromkeys([*sweep.jobs, *(job.name for job in jobs)]))
        sweep.write(own)
