"""What `rlx resume` does to a grid before any job runs: new jobs, deleted ones, and overrides."""

import copy
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product, zip_longest
from typing import Any

from rlx.config.compose import Composer
from rlx.config.instantiate import instantiated
from rlx.config.limits import MOST_JOBS
from rlx.config.paths import absolute_folders
from rlx.config.validate import check_values
from rlx.errors import ConfigError
from rlx.store.code import latest_code
from rlx.sweep.axes import UNSET, applicable, widened
from rlx.sweep.changes import Change, merged
from rlx.sweep.folder import UNREADABLE, Sweep
from rlx.sweep.grid import Cell, Job, check_folders, composed_cells, of_job, write
from rlx.sweep.inputs import Inputs
from rlx.sweep.migrations import changes_shown_by, recovered_grid
from rlx.sweep.order import IN_RESULTS, Order, is_past, with_overrides
from rlx.sweep.overrides import as_typed, key_of, steps_in, value_in, without_steps, written
from rlx.sweep.preflight import check_fit
from rlx.sweep.siblings import Sibling
from rlx.sweep.snapshot import add_modules, composer_of
from rlx.util.config_keys import digest, flat, typed, within
from rlx.util.progress import muted, notice

Written = dict[str, dict[str, Any]]
"""The content of each `job.yaml`, by the job's name."""


@dataclass(frozen=True)
class Request:
    overrides: Sequence[str]
    added: Sequence[str]
    trust: bool
    retry_failed: bool
    here: bool  # the jobs will run on this machine


def revise(sweep: Sweep, request: Request) -> None:
    """Checks all that is asked for, and then records it. So a refusal changes nothing."""
    held, before = sweep.written_jobs(), Sweep.read(sweep.path, trust=True)
    if sweep.changes is None:
        readable = [name for name in held if sweep.status(name) != UNREADABLE]
        sweep.changes = changes_shown_by([(sweep.job(name), held[name]) for name in readable])
        before.changes = copy.deepcopy(sweep.changes)  # no reason in itself to write
    jobs = _restored(sweep, held, request.trust)
    held |= {job.name: job._asdict() for job in jobs}
    new = _added(sweep, held, request) if request.added else []
    if request.overrides:
        sweep.changes.append(Change(overrides=_portable(request.overrides), spared=[]))
    _check(sweep, held, jobs + new, request)
    if jobs or new:
        started = [(j, without_steps(merged(sweep.changes, j.overrides))) for j in new]
        check_fit(sweep, [(job.label, with_overrides(job.config, own)) for job, own in started])
        add_modules(sweep, [job.config for job in jobs + new])
    if jobs or new or sweep != before:
        write(sweep, jobs + new, own=sweep.is_own() or bool(request.added))
    if jobs:
        notice(f"These jobs were deleted, and run again: {', '.join(job.name for job in jobs)}.")
    if request.added:
        notice(f"{len(new)} jobs are added." if new else "The sweep has all of these jobs already.")


def _added(sweep: Sweep, held: Written, request: Request) -> list[Job]:
    """Widens the axes, and gives the cells of the full grid that are missing."""
    _require_trust(sweep, request.trust)
    grid = sweep.grid = sweep.grid or recovered_grid(sweep, request.trust)
    composer, before = composer_of(sweep, grid, request.trust), grid["axes"]
    more = [axis for each in request.added for axis in composer.with_overrides([each]).axes()]
    if (axes := widened(before, more, composer)) == before:
        return []
    if math.prod(map(len, axes)) > MOST_JOBS:
        raise ConfigError(f"The sweep would have more than the limit of {MOST_JOBS:,} jobs.")
    grid |= {"axes": axes, "sizes": [*grid.get("sizes", []), list(map(len, before))]}
    old = [*before, *[[UNSET]] * (len(axes) - len(before))]
    values = [as_typed(v) for axis, had in zip(axes, old, strict=True) for v in axis[len(had) :]]
    for change in sweep.changes or ():
        keys = set(map(key_of, change["overrides"]))
        change["spared"] += [value for value in values if key_of(value) in keys]

    # After --latest-code, today's YAML holds. An earlier release did not note from which job on.
    took_later = latest_code(sweep.path).name != "code"
    grid.setdefault("earlier_jobs", len(sweep.jobs) if took_later else 0)
    siblings = {name: held[name] for name in sweep.jobs[grid["earlier_jobs"] :] if name in held}
    cells = [cell for cell in product(*axes) if not all(map(operator.contains, old, cell))]
    missing = _missing(sweep, composer, cells, held, siblings)
    jobs = [cell.job(number) for number, cell in enumerate(missing, len(sweep.jobs))]
    check_folders(sweep, jobs)
    return jobs


def _restored(sweep: Sweep, held: Written, trust: bool) -> list[Job]:
    """The jobs whose `job.yaml` has gone: the cells that no job stands for, in their order."""
    vacant = [(number, name) for number, name in enumerate(sweep.jobs) if name not in held]
    if not (gone := [name for _, name in vacant if not sweep.job(name).job.exists()]):
        return []
    if (grid := sweep.grid) is not None:
        _require_trust(sweep, trust)
        axes = grid["axes"]

        def additions_before(cell: tuple[str, ...]) -> int:
            places = [axis.index(value) for axis, value in zip(axes, cell, strict=True)]
            return sum(
                any(place >= size for place, size in zip_longest(places, sizes, fillvalue=1))
                for sizes in grid.get("sizes", [])
            )

        cells = sorted(product(*axes), key=additions_before)
        with muted():
            missing = list(_missing(sweep, composer_of(sweep, grid, trust), cells, held, held))
        if len(missing) == len(vacant):
            jobs = []
            for number, name in vacant:
                # Its name may hold its values, and then tells which cell it was.
                index = next((n for n, c in enumerate(missing) if c.job(number).name == name), 0)
                jobs.append(missing.pop(index).job(number)._replace(name=name))
            return [job for job in jobs if job.name in gone]
    notice(f"The sweep's record does not tell what {', '.join(gone)} held. Use --add to run it.")
    return []


def _missing(
    sweep: Sweep, composer: Composer, cells: list[tuple[str, ...]], held: Written, siblings: Written
) -> Iterator[Cell]:
    """Those of `cells` that no job of `held` stands for, each matched to its nearest sibling."""
    assert sweep.grid is not None
    axes, changes = sweep.grid["axes"], sweep.changes or ()

    def setting(config: dict[str, Any], own: Sequence[str]) -> str:
        return digest(flat(with_overrides(config, merged(changes, own))))

    @cache
    def sibling(overrides: tuple[str, ...]) -> Sibling:
        found = Sibling.of(composer.with_overrides(overrides), stored := models[overrides])
        # An earlier release wrote an extension into the `steps` of the jobs that it added.
        extended = stored["steps"] == steps_in(merged(changes, overrides))
        return (
            replace(found, stored=stored | {"steps": found.today["steps"]}) if extended else found
        )

    models = {tuple(j["overrides"]): j["config"] for j in siblings.values() if "overrides" in j}
    known = {tuple(job["overrides"]) for job in held.values() if "overrides" in job}
    wanted = [own for own in applicable(composer, axes, cells) if tuple(of_job(own)) not in known]
    settings = {setting(job["config"], job.get("overrides", [])) for job in held.values()}
    for cell in composed_cells(composer, axes, wanted):
        own = set(cell.composer.typed)
        if models:
            nearest = sibling(min(models, key=lambda other: len(own.symmetric_difference(other))))
            cell = cell._replace(config=check_values(nearest.matched(cell.composer, cell.config)))
        if (found := setting(cell.config, cell.composer.typed)) not in settings:
            settings.add(found)  # a value may be the default
            yield cell


def _require_trust(sweep: Sweep, trust: bool) -> None:
    if not (trust or sweep.is_own()):
        raise ConfigError(f"{sweep.path} was made elsewhere. To add jobs to it, pass --trust.")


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


def _check(sweep: Sweep, held: Written, new: Sequence[Job], request: Request) -> None:
    """Refuses a mistake in the overrides, or a dataset that has changed."""
    changes, overrides = sweep.changes or [], request.overrides
    firsts = [job["config"] for job in held.values()] + [job.config for job in new]
    if (
        value_in(overrides, "dataset.id")
        and len({typed(c["dataset"].get("id")) for c in firsts}) > 1
    ):
        raise ConfigError(
            "dataset.id would give every job the same dataset, but they have several. "
            "If one has moved, put a link to it in its old place."
        )
    earlier = Order(sweep.path, changes[: -1 if overrides else None], request.trust)
    left = [
        (job.config, with_overrides(job.config, merged(earlier.changes, job.overrides)))
        for job in new
    ]
    skipped = (UNREADABLE, *([] if request.retry_failed else ["failed"]))
    reopens = any(within(key_of(override), *IN_RESULTS) for override in overrides)
    for name in held:
        job = sweep.job(name)
        if sweep.status(name) in skipped or (not reopens and earlier.is_done(job)):
            continue
        left.append((held[name]["config"], config := earlier.config_of(job)))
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
    inputs = Inputs(sweep.path)
    for first, config in left:
        config = check_values(with_overrides(config, overrides), groups=("device", "logger", "env"))
        if overrides:
            # Each refuses what this machine lacks. A device that was only recorded falls back.
            named = request.here and value_in(overrides, "device") is not None
            instantiated(dict, config, ["logger", "device"] if named else ["logger"])
        inputs.require_same_dataset(first, config)
