"""A sweep over every combination of the given values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, read_write

from rlx.config.compose import Composer, explained, settle
from rlx.errors import ConfigError
from rlx.sweep.axes import Axes, applicable
from rlx.sweep.changes import Change, merged
from rlx.sweep.folder import Sweep
from rlx.sweep.job_file import Job, write_job
from rlx.sweep.order import with_overrides
from rlx.sweep.overrides import as_typed
from rlx.sweep.preflight import beginning, new_sweep, search_space
from rlx.sweep.snapshot import config_files
from rlx.sweep.writing import removed_on_error
from rlx.util.config_keys import digest, flat
from rlx.util.progress import Progress

Jobs = dict[str, Job]
"""By the name of each one's folder."""


class Cell(NamedTuple):
    """A job that has no folder yet."""

    label: str
    composer: Composer
    composed: DictConfig
    config: dict[str, Any]

    def job(self) -> Job:
        return Job(self.label, of_job(self.composer.typed), self.config)

    def folder_name(self, number: int) -> str:
        job = self.composed.hydra.job
        with read_write(self.composed.hydra):
            job.num, job.id = number, str(number)
            job.override_dirname = job.override_dirname.replace("++", "")  # as the user typed them
        HydraConfig.instance().set_config(self.composed)
        with explained():
            return str(self.composed.hydra.sweep.subdir)


def plan(composer: Composer, config: DictConfig) -> Sweep:
    """Checks every job, and then writes them down."""
    sweep, axes = new_sweep(config), composer.axes(search_space(config))
    sweep.grid = {"axes": axes, "sizes": [], "earlier_jobs": 0, **config_files(composer)}
    wanted = applicable(composer, axes, list(product(*axes)))
    jobs = named(sweep, distinct(composed_cells(composer, axes, wanted)))
    with beginning(sweep, composer.with_overrides(wanted[0]), list(jobs.values())):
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


def distinct(
    cells: Iterable[Cell], held: Iterable[Job] = (), changes: Sequence[Change] = ()
) -> Iterator[Cell]:
    """Without those that come to the config of another, as when a value is the default."""

    def setting(job: Job) -> str:
        return digest(flat(with_overrides(job.config, merged(changes, job.overrides))))

    seen = set(map(setting, held))
    for cell in cells:
        if (own := setting(cell.job())) not in seen:
            seen.add(own)
            yield cell


def named(sweep: Sweep, cells: Iterable[Cell]) -> Jobs:
    """Gives new jobs their folders, which nothing else may use."""
    jobs = [(cell.folder_name(n), cell.job()) for n, cell in enumerate(cells, len(sweep.jobs))]
    names = [*sweep.jobs, *(name for name, _ in jobs)]
    path, count = Counter(sweep.job(name).path for name in names).most_common(1)[0]
    if count > 1:
        raise ConfigError(
            f"hydra.sweep.subdir gives {count} jobs the folder {path}. "
            "Put ${hydra.job.num} in it."
        )
    for name, _ in jobs:
        sweep.job(name).require_unused()
    return dict(jobs)


def of_job(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if not override.lstrip("+~").startswith("hydra")]


def write(sweep: Sweep, jobs: Jobs, own: bool = True) -> None:
    """`sweep.json` comes last, so a job is in the sweep only once it can be run."""
    with removed_on_error([sweep.job(name).path for name in jobs]):
        for name, job in jobs.items():
            write_job(sweep.job(name), job)
        sweep.jobs = list(dict.fromkeys([*sweep.jobs, *jobs]))
        sweep.write(own)
