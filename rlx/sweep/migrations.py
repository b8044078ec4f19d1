"""Sweeps of earlier releases, which recorded less. What they left out is worked out here."""

import re
from collections.abc import Sequence
from typing import Any

from rlx.config import registry
from rlx.config.compose import ROOT, Composer, settle
from rlx.config.stored import stored_job
from rlx.errors import ConfigError
from rlx.store.folder import RunFolder
from rlx.sweep.changes import Change
from rlx.sweep.folder import Sweep
from rlx.sweep.overrides import key_of, leaves, written
from rlx.util.config_keys import RESUME_MAY_CHANGE, differing, flat, within
from rlx.util.progress import notice


def changes_shown_by(jobs: Sequence[tuple[RunFolder, dict[str, Any]]]) -> list[Change]:
    """For a sweep that did not record its resumes: what all jobs that have started were given.

    Each job comes with the content of its `job.yaml`.
    """
    started = [
        (leaves(job["config"]), leaves(folder.read_config()), job.get("overrides", []))
        for folder, job in jobs
        if folder.config.exists()
    ]
    change = Change(overrides=[], spared=[])
    for key in dict.fromkeys(key for _, now, _ in started for key in now):
        if not within(key, *RESUME_MAY_CHANGE) or within(key, "device"):  # it may have fallen back
            continue
        if key == "dataset.id" and len({str(job["config"]["dataset"]) for _, job in jobs}) > 1:
            continue
        changed = [each for each in started if each[0].get(key) not in ("auto", each[1].get(key))]
        if len(values := {written(now.get(key)) for _, now, _ in changed}) != 1:
            continue
        value, theirs = values.pop(), {override for *_, own in changed for override in own}
        spared = [
            [override for override in own if key_of(override) == key and override not in theirs]
            for _, now, own in started
            if written(now.get(key)) != value
        ]
        override = f"{key.removesuffix('.name')}={value}"
        if all(spared) and "_target_" not in override:
            change["overrides"].append(override)
            change["spared"] += [each for some in spared for each in some]
    return [change] if change["overrides"] else []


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
