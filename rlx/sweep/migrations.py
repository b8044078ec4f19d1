"""Sweeps of earlier releases, which recorded less. What they left out is worked out here.

`rlx status` reads through this module, so it imports Hydra only where that is needed.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.errors import ConfigError, DataError
from rlx.store.folder import RunFolder
from rlx.store.migrations import later_keys_of, respelled
from rlx.store.search import run_folders
from rlx.sweep.overrides import key_of, leaves, written
from rlx.util.config_keys import RESUME_MAY_CHANGE, Setting, differing, flat, within
from rlx.util.files import write_bytes
from rlx.util.progress import notice

if TYPE_CHECKING:
    from rlx.sweep.changes import Change
    from rlx.sweep.folder import Sweep

# As users' copies of `hydra/sweeper/optuna.yaml` name them.
MOVED_SWEEPERS = {"rlx.sweep.tuning.Study": "rlx.sweep.tuning.study.Study"}


def upgraded_record(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of `sweep.json`, but for what takes long to find out."""
    if study := record.get("study"):
        # It maximized unless it was told otherwise.
        given = study["tuning"]["direction"] == "minimize"
        study = {"direction_given": given, "evaluations": 1} | study
        study["tuning"] = {"pruner": "none"} | study["tuning"]
        return record | {"study": study, "changes": []}
    if record.get("changes") is None:
        record = record | {"changes": [], "changes_known": False}
    if grid := record.get("grid"):
        # It did not note from which job on --latest-code held.
        earlier = len(record["jobs"]) if (folder / "code_2").exists() else 0
        record = record | {"grid": {"sizes": [], "earlier_jobs": earlier} | grid}
    return record


def upgraded_job(job: dict[str, Any]) -> dict[str, Any]:
    """The content of `job.yaml`. The first release kept only the swept overrides, as the label."""
    label = str(job.get("label", ""))
    swept = re.split(r" (?=[\w./@]+=)", label) if label else []
    shown = [*swept, f"seed={job['config'].get('seed')}"]
    return {"label": label, "overrides": shown, "composable": "overrides" in job} | job


def complete(sweep: "Sweep") -> None:
    """Finds in a sweep's jobs what it needs to go on: its resumes, and its `init_from`."""
    from rlx.sweep.inputs import kept_source

    if not sweep.changes_known:
        sweep.changes, sweep.changes_known = _changes_shown_by(sweep), True
    for job in map(RunFolder, run_folders([str(sweep.path)])):
        if (own := job.checkpoints / "initial.pt").exists():
            with suppress(DataError):
                kept = RunFolder(kept_source(sweep.path, job.read_job()["config"])).checkpoints
                if not (kept / own.name).exists():
                    kept.mkdir(parents=True, exist_ok=True)
                    write_bytes(kept / own.name, own.read_bytes())


def before_extension(
    stored: dict[str, Any], today: dict[str, Any], extended_to: int | None
) -> dict[str, Any]:
    """A job's config. One that was added after an extension had that written into its `steps`."""
    return stored | {"steps": today["steps"]} if stored["steps"] == extended_to else stored


def changed_keys(stored: Setting, today: Setting) -> set[str]:
    """Of a study's unresolved config, without the keys that rlx has gained since."""
    then, now = respelled(stored), respelled(today)
    return set(differing([then, now])) - (later_keys_of(then) - then.keys())


def _changes_shown_by(sweep: "Sweep") -> list["Change"]:
    """What all jobs that have started were given by resumes."""
    jobs = {name: job for name, job in sweep.written_jobs().items() if sweep.can_run(name)}
    started = [
        (leaves(job.config), leaves(sweep.job(name).read_config()), job.overrides)
        for name, job in jobs.items()
        if sweep.job(name).config.exists()
    ]
    change: Change = {"overrides": [], "spared": []}
    for key in dict.fromkeys(key for _, now, _ in started for key in now):
        if not within(key, *RESUME_MAY_CHANGE) or within(key, "device"):  # it may have fallen back
            continue
        if key == "dataset.id" and len({str(job.config["dataset"]) for job in jobs.values()}) > 1:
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


def recovered_grid(sweep: "Sweep", trust: bool) -> dict[str, Any]:
    """For a sweep that did not record its command: overrides that give its jobs' configs."""
    from rlx.config.compose import ROOT
    from rlx.config.stored import stored_job

    swept: dict[str, dict[str, None]] = {"seed": {}}
    fixed, labels = dict[str, str](), set[str]()
    for name, job in sweep.written_jobs().items():
        config = stored_job(sweep.job(name), trust)
        for override in job.overrides:
            swept.setdefault(key_of(override), {})[override] = None
        for override in () if job.label in labels else _overrides_for(config, job.overrides):
            if fixed.setdefault(key_of(override), override) != override:
                raise ConfigError(
                    f"{sweep.path} did not record its command, and its jobs do not tell how "
                    f"{key_of(override)} follows from it. Run the new jobs as another sweep: "
                    "`rlx report` takes both folders."
                )
        labels.add(job.label)
    notice("This sweep did not record its command, so new jobs take their keys from the old ones.")
    axes = [*([override] for override in fixed.values()), *map(list, swept.values())]
    files = {"config_dirs": [], "config_name": ROOT}
    return {"axes": axes, "sizes": [], "earlier_jobs": len(sweep.jobs), **files}


def _overrides_for(config: dict[str, Any], own: list[str]) -> list[str]:
    """Few at a time, so that a key which follows another one still does."""
    from rlx.config import registry
    from rlx.config.compose import Composer, settle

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
