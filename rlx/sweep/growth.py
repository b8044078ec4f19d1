"""What `rlx resume` does to a grid before any job runs: new jobs, deleted ones, and overrides."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product, zip_longest

from rlx.config.compose import Composer
from rlx.config.instantiate import instantiated
from rlx.config.limits import MOST_JOBS
from rlx.config.paths import absolute_folders
from rlx.config.validate import check_values
from rlx.errors import ConfigError
from rlx.sweep.axes import UNSET, applicable, widened
from rlx.sweep.changes import Change, merged
from rlx.sweep.folder import Sweep
from rlx.sweep.grid import Cell, Jobs, composed_cells, distinct, named, of_job, write
from rlx.sweep.inputs import Datasets
from rlx.sweep.job_file import Job
from rlx.sweep.migrations import before_extension, recovered_grid
from rlx.sweep.order import IN_RESULTS, Order, is_past, with_overrides
from rlx.sweep.overrides import as_typed, key_of, steps_in, value_in, without_steps, written
from rlx.sweep.preflight import check_fit
from rlx.sweep.siblings import Sibling
from rlx.sweep.snapshot import add_modules, composer_of
from rlx.util.config_keys import typed, within
from rlx.util.progress import muted, notice


@dataclass(frozen=True)
class Request:
    """What `rlx resume` is asked to do with a sweep."""

    overrides: Sequence[str]
    added: Sequence[str]
    trust: bool
    latest_code: bool
    retry_failed: bool


def revise(sweep: Sweep, request: Request, here: bool) -> None:
    """Checks all that is asked for, and then records it. So a refusal changes nothing.

    `here` says whether the jobs will run on this machine.
    """
    held = sweep.written_jobs()
    restored = _restored(sweep, held, request.trust)
    new = _added(sweep, held | restored, request) if request.added else {}
    if request.overrides:
        sweep.changes.append(Change(overrides=_portable(request.overrides), spared=[]))
    _check(sweep, held, restored | new, request, here)
    if jobs := restored | new:
        check_fit(sweep, [_as_it_starts(job, sweep.changes) for job in new.values()])
        add_modules(sweep, [job.config for job in jobs.values()])
    if jobs or request.overrides or request.added or request.latest_code:
        write(sweep, jobs, own=sweep.is_own() or bool(request.added))
    if restored:
        notice(f"These jobs were deleted, and run again: {', '.join(restored)}.")
    if request.added:
        notice(f"{len(new)} jobs are added." if new else "The sweep has all of these jobs already.")


def _as_it_starts(job: Job, changes: Sequence[Change]) -> Job:
    overrides = without_steps(merged(changes, job.overrides))
    return job._replace(config=with_overrides(job.config, overrides))


def _added(sweep: Sweep, held: Jobs, request: Request) -> Jobs:
    """Widens the axes, and gives the cells of the full grid that are missing."""
    sweep.require_trust(request.trust, "add jobs to it")
    grid = sweep.grid = sweep.grid or recovered_grid(sweep, request.trust)
    composer, before = composer_of(sweep, grid, request.trust), grid["axes"]
    more = [axis for each in request.added for axis in composer.with_overrides([each]).axes()]
    if (axes := widened(before, more, composer)) == before:
        return {}
    if math.prod(map(len, axes)) > MOST_JOBS:
        raise ConfigError(f"The sweep would have more than the limit of {MOST_JOBS:,} jobs.")
    grid |= {"axes": axes, "sizes": [*grid["sizes"], list(map(len, before))]}
    old = [*before, *[[UNSET]] * (len(axes) - len(before))]
    values = [as_typed(v) for axis, had in zip(axes, old, strict=True) for v in axis[len(had) :]]
    for change in sweep.changes:
        keys = set(map(key_of, change["overrides"]))
        change["spared"] += [value for value in values if key_of(value) in keys]

    # After --latest-code, today's YAML holds.
    siblings = {name: held[name] for name in sweep.jobs[grid["earlier_jobs"] :] if name in held}
    cells = [cell for cell in product(*axes) if not all(map(operator.contains, old, cell))]
    return named(sweep, _missing(sweep, composer, cells, held, siblings))


def _restored(sweep: Sweep, held: Jobs, trust: bool) -> Jobs:
    """The jobs whose `job.yaml` has gone: the cells that no job stands for, in their order."""
    vacant = [(number, name) for number, name in enumerate(sweep.jobs) if name not in held]
    if not (gone := [name for _, name in vacant if not sweep.job(name).job.exists()]):
        return {}
    if (grid := sweep.grid) is not None:
        sweep.require_trust(trust, "run its deleted jobs again")
        axes = grid["axes"]

        def additions_before(cell: tuple[str, ...]) -> int:
            places = [axis.index(value) for axis, value in zip(axes, cell, strict=True)]
            return sum(
                any(place >= size for place, size in zip_longest(places, sizes, fillvalue=1))
                for sizes in grid["sizes"]
            )

        cells = sorted(product(*axes), key=additions_before)
        with muted():
            missing = list(_missing(sweep, composer_of(sweep, grid, trust), cells, held, held))
        if len(missing) == len(vacant):
            jobs = {}
            for number, name in vacant:
                # Its name may hold its values, and then tells which cell it was.
                alike = (n for n, cell in enumerate(missing) if cell.folder_name(number) == name)
                jobs[name] = missing.pop(next(alike, 0)).job()
            return {name: jobs[name] for name in gone}
    notice(f"The sweep's record does not tell what {', '.join(gone)} held. Use --add to run it.")
    return {}


def _missing(
    sweep: Sweep, composer: Composer, cells: list[tuple[str, ...]], held: Jobs, siblings: Jobs
) -> Iterator[Cell]:
    """Those of `cells` that no job of `held` stands for, each matched to its nearest sibling."""
    assert sweep.grid is not None
    models = {tuple(job.overrides): job.config for job in siblings.values() if job.composable}

    @cache
    def sibling(overrides: tuple[str, ...]) -> Sibling:
        found = Sibling.of(composer.with_overrides(overrides), models[overrides])
        extended_to = steps_in(merged(sweep.changes, overrides))
        return replace(found, stored=before_extension(found.stored, found.today, extended_to))

    def matched(cell: Cell) -> Cell:
        own = set(cell.composer.typed)
        nearest = sibling(min(models, key=lambda other: len(own.symmetric_difference(other))))
        return cell._replace(config=nearest.matched(cell.composer, cell.config))

    axes, known = sweep.grid["axes"], {tuple(job.overrides) for job in held.values()}
    wanted = [own for own in applicable(composer, axes, cells) if tuple(of_job(own)) not in known]
    composed = composed_cells(composer, axes, wanted)
    return distinct(map(matched, composed) if models else composed, held.values(), sweep.changes)


def _portable(overrides: Sequence[str]) -> list[str]:
    """As they must read in a later resume, from another working directory."""
    portable = []
    for override, parsed in zip(overrides, Composer([]).parse(overrides), strict=True):
        key = None if parsed.is_delete() or parsed.is_sweep_override() else parsed.key_or_group
        if key == "dataset.id":
            override = f"{key}={written(absolute_folders(parsed.value()))}"
        elif key == "steps":  # as a plain number, which `rlx status` reads without Hydra
            override = f"{key}={written(parsed.value())}"
        portable.append(override)
    return portable


def _check(sweep: Sweep, held: Jobs, new: Jobs, request: Request, here: bool) -> None:
    """Refuses a mistake in the overrides, or a dataset that has changed."""
    overrides = request.overrides
    datasets = {typed(job.config["dataset"].get("id")) for job in (held | new).values()}
    if value_in(overrides, "dataset.id") and len(datasets) > 1:
        raise ConfigError(
            "dataset.id would give every job the same dataset, but they have several. "
            "If one has moved, put a link to it in its old place."
        )
    earlier = Order(sweep.path, sweep.changes[: -1 if overrides else None], request.trust)
    left = [
        (job.config, with_overrides(job.config, merged(earlier.changes, job.overrides)))
        for job in new.values()
    ]
    reopens = any(within(key_of(override), *IN_RESULTS) for override in overrides)
    for name in held:
        job = sweep.job(name)
        if not sweep.can_run(name, request.retry_failed) or (not reopens and earlier.is_done(job)):
            continue
        left.append((held[name].config, config := earlier.config_of(job)))
        if value_in(overrides, "steps") is not None:
            steps = check_values(with_overrides(config, overrides), groups=())["steps"]
            if is_past(job, steps, config):
                done = job.read_result()["steps"]
                raise ConfigError(f"steps={steps} is less than the {done} done in {job.path}.")
    if overrides and not left:
        raise ConfigError(
            f"No job is left for {' '.join(overrides)} to apply to. To extend the finished "
            "ones, add steps=MORE."
        )
    known = Datasets(sweep.path)
    for first, config in left:
        config = check_values(with_overrides(config, overrides), groups=("device", "logger", "env"))
        if overrides:
            # Each refuses what this machine lacks. A device that was only recorded falls back.
            asked = here and value_in(overrides, "device") is not None
            instantiated(dict, config, ["logger", "device"] if asked else ["logger"])
        known.require_same(first, config)
