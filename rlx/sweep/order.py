"""What the jobs of one launch share, and the config that it comes to for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rlx.config.stored import overridden, stored_config, stored_job
from rlx.reproducibility.imports import Code
from rlx.store.folder import RunFolder
from rlx.sweep.changes import Change, pending
from rlx.sweep.overrides import key_of, steps_in, value_in, without_steps
from rlx.util.config_keys import RESUME_MAY_CHANGE, within

IN_RESULTS = ("steps", "eval", "stop", "label")  # a finished job is opened again for these


def with_overrides(config: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    return overridden(config, overrides, RESUME_MAY_CHANGE, "resume") if overrides else config


def is_past(job: RunFolder, steps: int, config: dict[str, Any]) -> bool:
    return bool(job.read_result()["steps"] - steps >= config["env"].get("num_envs", 1))


@dataclass(frozen=True)
class Order:
    sweep: Path
    changes: Sequence[Change] = ()
    trust: bool = False
    code: Code | None = None  # the sweep's snapshot, which one from an earlier release lacks
    evaluations: int | None = None  # a job pauses after so many
    datasets: Mapping[str, str] = field(default_factory=dict)  # the hash that each must have
    shares_gpus: bool = True  # unless the launcher hands them out itself
    needs_gpu: bool = False  # known of a job with device=auto once it has been tried

    def overrides_for(self, job: RunFolder) -> list[str]:
        overrides = pending(self.changes, job)
        steps = steps_in(overrides) if job.config.exists() else None
        if steps is not None and is_past(job, steps, job.read_config()):  # by a resume of its own
            return without_steps(overrides)
        return overrides

    def stored_config(self, job: RunFolder) -> dict[str, Any]:
        if job.config.exists():
            return stored_config(job, self.trust, "at hand")
        return stored_job(job, self.trust)

    def config_of(self, job: RunFolder) -> dict[str, Any]:
        return with_overrides(self.stored_config(job), self.overrides_for(job))

    def placement(self, job: RunFolder) -> tuple[str, int | None, int]:
        """Its device, `jobs_per_gpu` and processes, without importing anything of the user's."""
        config = job.read_config() if job.config.exists() else job.read_job()["config"]
        overrides = self.overrides_for(job)
        device = value_in(overrides, "device") or value_in(overrides, "device.name")
        limit = value_in(overrides, "jobs_per_gpu")
        return (
            device or config["device"]["name"],
            config["jobs_per_gpu"] if limit is None else yaml.safe_load(limit),
            int(value_in(overrides, "device.processes") or config["device"].get("processes", 1)),
        )

    def is_done(self, job: RunFolder) -> bool:
        if (result := job.read_result())["status"] != "finished":
            return False
        if not (due := [o for o in self.overrides_for(job) if within(key_of(o), *IN_RESULTS)]):
            return True
        config = self.stored_config(job)
        has_ended = result["steps"] >= config["steps"] or result.get("stopped_by")
        return with_overrides(config, due) == config and bool(has_ended)
