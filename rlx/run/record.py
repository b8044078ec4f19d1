"""Keeping a run's folder true: its config, system record and result."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from rlx.errors import ConfigError
from rlx.reproducibility.imports import edited_since_import, frozen
from rlx.reproducibility.sources import user_sources
from rlx.reproducibility.system import system_info
from rlx.run.plan import Plan
from rlx.store.code import next_code
from rlx.store.env_function import save_function
from rlx.store.folder import RunFolder
from rlx.store.heartbeat import PROGRESS
from rlx.store.migrations import migrated
from rlx.store.provenance import named_modules, record_system
from rlx.util.config_keys import RESUME_MAY_CHANGE, differing, flat, within
from rlx.util.files import write_bytes
from rlx.util.progress import notice


class Record:
    """Made once the folder is locked. `own` is false for a config that a stranger wrote."""

    def __init__(self, folder: RunFolder, own: bool) -> None:
        self._folder, self._own, self._identity = folder, own, folder.identity()
        self.was_finished = folder.read_result()["status"] == "finished"
        self._before: dict[Path, bytes | None] = {}

    def remember(self) -> None:
        """Notes the files as they are, for `undo`."""
        folder, self._new_code = self._folder, next_code(self._folder.path)
        files = [
            folder.config,
            folder.system,
            folder.metrics,
            folder.result,
            folder.path / PROGRESS,
        ]
        files.append(folder.metrics.with_suffix(".superseded"))
        self._before = {path: path.read_bytes() if path.exists() else None for path in files}

    def is_in_place(self) -> bool:
        return self._folder.identity() == self._identity

    def require_in_place(self) -> None:
        if not self.is_in_place():
            raise self._folder.moved()

    def describe(
        self, plan: Plan, resuming: bool, trained: bool, sweep_code: str | None
    ) -> tuple[dict[str, Any], bool]:
        """Writes the config and the system record. Gives the latter, and if it is as it was."""
        modules, dataset = named_modules(plan.config), plan.task.dataset
        system, running = system_info(modules), set(user_sources(modules).values())
        running -= set(frozen().sources.values())
        for path in (path for path, code in edited_since_import().items() if code in running):
            notice(f"{path} was edited after this process imported it. The earlier code runs.")
        system["uses_accelerator"] = plan.parts.device.uses_accelerator
        if dataset is not None:
            system["dataset"] = {"id": dataset.name, "hash": dataset.content_hash}
        if sweep_code is not None:
            system["sweep_code"] = sweep_code
        if resuming:
            system["changed"] = differing([flat(self._folder.read_config()), flat(plan.config)])
        self._folder.write_config(plan.config, own=self._own)
        save_function(self._folder, str(plan.config["env"].get("id")), self._own)
        return system, record_system(self._folder, system, modules, self._own, trained)

    def undo(self) -> None:
        """Leaves the run as it was, after a resume that came to nothing."""
        shutil.rmtree(self._new_code, ignore_errors=True)
        for path, content in self._before.items():
            if content is None:
                path.unlink(missing_ok=True)
            else:
                write_bytes(path, content)


def config_text(config: dict[str, Any]) -> str:
    """For a checkpoint, which so knows what it was trained with."""
    return yaml.safe_dump(config, sort_keys=False)


def changed_secrets(state: dict[str, Any], config: dict[str, Any]) -> list[str]:
    """The variables that had other values at the checkpoint `state`."""
    then = yaml.safe_load(state["config"] or "{}").get("secrets", {})
    return [name for name, mark in then.items() if config["secrets"].get(name) != mark]


def edits(state: dict[str, Any], config: dict[str, Any]) -> list[str]:
    """How `config` differs from the one of the checkpoint `state`, in keys that must stay."""
    if not state.get("config"):  # the best policy has none
        return []
    then, now = flat(migrated(yaml.safe_load(state["config"]))), flat(config)
    return [
        f"{key} was {then.get(key, 'unset')} and is now {now.get(key, 'unset')}"
        for key in differing([then, now])
        if not within(key, *RESUME_MAY_CHANGE, "imports", "secrets")
        or (key == "env.vector" and "native" in (then.get(key), now.get(key)))
    ]


def refuse_edits(state: dict[str, Any] | None, folder: RunFolder) -> None:
    if state is not None and (found := edits(state, folder.read_config())):
        raise ConfigError(
            f"{folder.config} was edited: {'; '.join(found)}. Put it back to resume. To go on "
            f"with other settings, start a new run with init_from={folder.path}."
        )
