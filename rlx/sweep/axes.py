"""A grid's axes, each a list of overrides of one key, and the jobs that their cells come to."""

import json
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

from rlx.config import registry
from rlx.config.compose import ROOT, Composer, import_named, settle
from rlx.config.stored import stored_job
from rlx.config.validate import option_keys
from rlx.errors import ConfigError
from rlx.sweep.changes import key_of
from rlx.sweep.folder import Sweep
from rlx.util.config_keys import differing, flat
from rlx.util.progress import notice

UNSET = ""  # on an axis that came later: the key as the earlier jobs have it
Axes = list[list[str]]


def as_typed(override: str) -> str:
    """Without the `++` that rlx puts before the keys of a job."""
    return override if key_of(override).startswith("hydra") else override.removeprefix("++")


def widened(axes: Axes, added: Axes, composer: Composer) -> Axes:
    wide = [axis.copy() for axis in axes]
    for more in added:
        if (key := key_of(more[0])).startswith("hydra"):
            raise ConfigError(f"--add takes keys of the jobs. Put {key}=... before it.")
        if (axis := next((each for each in wide if key_of(each[-1]) == key), None)) is None:
            wide.append(axis := [UNSET])
        for override in more:
            *held, value = (
                each.value() for each in composer.parse([*filter(None, axis), override])
            )
            axis += [] if value in held else [override]
    return wide


def applicable(composer: Composer, axes: Axes, cells: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each cell's overrides, without those of keys that its options lack, and without duplicates.

    A key that no job of the whole grid has is left in, to be refused.
    """
    keys = [key_of(axis[-1]) for axis in axes]
    of_options = [n for n, key in enumerate(keys) if _group_of(key)]
    choosing = [n for n, key in enumerate(keys) if not _group_of(key) and _chooses(composer, key)]
    lacking: dict[tuple[str, ...], set[int]] = {}
    for choices in product(*(axes[n] for n in choosing)) if of_options else ():
        options = _options(composer.with_overrides(list(filter(None, choices))))
        lacking[choices] = {n for n in of_options if not _has(options, keys[n])}
    nowhere = set.intersection(*lacking.values()) if lacking else set()

    jobs, dropped = {}, set[int]()
    for cell in cells:
        left_out = lacking.get(tuple(cell[n] for n in choosing), set()) - nowhere
        own = [as_typed(each) for n, each in enumerate(cell) if each and n not in left_out]
        jobs[tuple(own)], dropped = own, dropped | left_out
    if dropped:
        named = ", ".join(keys[n] for n in sorted(dropped))
        notice(f"{named} applies only to the jobs whose option has it: {len(jobs)} jobs in all.")
    return list(jobs.values())


def _group_of(key: str) -> str | None:
    group, dot, _ = key.partition(".")
    return group if dot and group in registry.GROUPS else None


def _chooses(composer: Composer, key: str) -> bool:
    return key in ("imports", "experiment") or bool(composer.options(key.partition("@")[0]))


def _options(composer: Composer) -> dict[str, Any]:
    import_named(config := composer.compose())
    return {group: getattr(config.get(group), "name", None) for group in registry.GROUPS}


def _has(options: dict[str, Any], key: str) -> bool:
    group, name, *_ = key.split(".")
    return options[group] not in registry.names(group) or name in option_keys(group, options[group])


def recovered_grid(sweep: Sweep, trust: bool) -> dict[str, Any]:
    """For a sweep that did not record its command: overrides that give its jobs' configs."""
    by_label, seeds = dict[str, Any](), dict[str, None]()
    for job in map(sweep.job, sweep.written_jobs()):
        by_label.setdefault(job.read_job()["label"], config := stored_job(job, trust))
        seeds[f"seed={config['seed']}"] = None
    swept: dict[str, dict[str, None]] = {"seed": seeds}
    fixed: dict[str, str] = {}
    for label, config in by_label.items():
        own = re.split(r" (?=[\w./@]+=)", label) if label else []
        for override in own:
            swept.setdefault(key_of(override), {})[override] = None
        for override in _overrides_for(config, [*own, f"seed={config['seed']}"]):
            if fixed.setdefault(key_of(override), override) != override:
                raise ConfigError(
                    f"{sweep.path} did not record its command, and its jobs do not tell how "
                    f"{key_of(override)} follows from it. Run the new jobs as another sweep: "
                    "`rlx report` takes both folders."
                )
    notice("This sweep did not record its command, so new jobs take their keys from the old ones.")
    axes = [*([override] for override in fixed.values()), *map(list, swept.values())]
    return {"axes": axes, "config_dirs": [], "config_name": ROOT}


def _overrides_for(config: dict[str, Any], own: list[str]) -> list[str]:
    """Few at a time, so that a key which follows another one still does."""
    given = {key_of(override) for override in own}
    found = [f"{g}={config[g]['name']}" for g in registry.GROUPS if g not in given]
    found += [f"imports={written(config['imports'])}"]
    wanted = leaves(config)
    for leaders in (("steps", "env.id", "dataset.id", "algo.gamma"), wanted):
        composer = Composer([*found, *own])
        plain = composer.unresolved() if leaders is not wanted else settle(composer.compose())
        keys = set(differing([flat(config), flat(plain)])) - given
        found += [f"{k}={written(wanted[k])}" for k in leaders if k in keys and k in wanted]
    return found


def leaves(node: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in node.items():
        name = f"{prefix}{key}"
        found |= leaves(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return found


def written(value: Any) -> str:
    """In Hydra's grammar, which is JSON but for its keys."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    return json.dumps(value, ensure_ascii=False)
