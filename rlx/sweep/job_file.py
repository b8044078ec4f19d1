"""A job as it is written down: `job.yaml`, and in `job.json` the little that a status needs."""

from contextlib import suppress
from typing import Any, NamedTuple

from rlx.errors import DataError
from rlx.store.folder import FORMAT, RunFolder
from rlx.sweep.migrations import upgraded_job
from rlx.util.files import checksum, write_json

SUMMARY = "job.json"


class Job(NamedTuple):
    label: str
    overrides: list[str]
    config: dict[str, Any]
    composable: bool = True  # whether the overrides are all that the config was composed from


def write_job(folder: RunFolder, job: Job) -> None:
    folder.write_job(job.config, job.label, job.overrides)
    summary = {"overrides": job.overrides, "steps": job.config["steps"]}
    write_json(folder.path / SUMMARY, {"format": FORMAT, "of": checksum(folder.job), **summary})


def read_job(folder: RunFolder) -> Job:
    stored = upgraded_job(folder.read_job())
    return Job(*(stored[key] for key in Job._fields))


def overrides_and_steps(folder: RunFolder) -> tuple[list[str], int]:
    """Far quicker than `read_job`, unless the summary is missing or is of another `job.yaml`."""
    with suppress(DataError, OSError):
        summary = folder.read_record(folder.path / SUMMARY)
        if summary and summary.get("of") == checksum(folder.job):
            return summary["overrides"], summary["steps"]
    job = read_job(folder)
    return job.overrides, job.config["steps"]
