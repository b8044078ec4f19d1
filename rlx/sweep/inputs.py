"""Giving all jobs of a sweep the same dataset, `init_from` and teacher, whenever they start."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rlx.config.instantiate import instantiated
from rlx.errors import ConfigError, DataError, UserError
from rlx.store.folder import RunFolder
from rlx.store.search import run_folders
from rlx.util.config_keys import digest, flat, typed
from rlx.util.files import writing
from rlx.util.progress import muted

SOURCES = ".init_from"  # in a sweep's folder


def dataset_of(config: dict[str, Any]) -> str | None:
    """None for a built-in one too, which each machine records anew under a versioned id."""
    name = config["dataset"].get("id")
    return typed(name) if name and config["dataset"]["name"] != "demo" else None


def kept_source(sweep: Path, config: dict[str, Any]) -> Path:
    """A folder that holds what `init_from` and `teacher` gave, where a run keeps its own copy."""
    keys = {key: config[key] for key in ("init_from", "init_checkpoint", "init_parts")}
    keys |= {"teacher": config["teacher"]} if config["teacher"] else {}
    return sweep / SOURCES / digest(flat(keys))


def keep_source(sweep: Path, config: dict[str, Any]) -> None:
    """Copies `init_from` and the teacher once, since they may be trained further or deleted."""
    from rlx.api.build import parts_of
    from rlx.api.teacher import saved_teacher
    from rlx.run.warm_start import starting_point
    from rlx.store.checkpoints import Checkpoints

    kept = Checkpoints(RunFolder(kept_source(sweep, config)).checkpoints)
    if config["teacher"] and not kept.teacher.exists():
        with suppress(UserError):  # the job tells of a source that cannot be read
            teacher = saved_teacher(config["teacher"], kept)
            with writing(kept.folder):
                kept.folder.mkdir(parents=True, exist_ok=True)
            kept.put_teacher(teacher)
    if not config["init_from"] or kept.initial.exists():
        return
    on_cpu = config | {"device": config["device"] | {"name": "cpu"}}
    with suppress(UserError), muted(), parts_of(on_cpu) as parts:
        start = starting_point(parts, kept)
        with writing(kept.folder):
            kept.folder.mkdir(parents=True, exist_ok=True)
        kept.put_initial(start)


def changed_dataset(name: str) -> ConfigError:
    return ConfigError(
        f"The dataset {name} has other content than the sweep's other jobs were given, so their "
        "results would not be comparable. Put the earlier data back, or start another sweep."
    )


class Datasets:
    """What the jobs under `sweep` have read so far."""

    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self.hashes: dict[str, str] = {}  # by `dataset_of` a job's first config

    def require_same(self, first: dict[str, Any], now: dict[str, Any]) -> None:
        """`first` is a job's config as it was written down, and `now` has a resume's overrides."""
        if (name := dataset_of(first)) is None or name in self.hashes:
            return
        try:
            with muted():
                found = instantiated(dict, now, ["dataset"])["dataset"].open().content_hash
        except UserError:
            return  # the job tells of it
        if name in self._read and found not in self._read[name]:
            raise changed_dataset(typed(now["dataset"]["id"]))
        self.hashes[name] = found

    @cached_property
    def _read(self) -> dict[str | None, set[str]]:
        found: dict[str | None, set[str]] = {}
        for job in map(RunFolder, run_folders([str(self._sweep)])):
            with suppress(DataError):
                # Data on which a job failed at once may have been mended since.
                in_vain = job.read_result()["status"] == "failed" and not job.checkpoints.exists()
                if not in_vain and (dataset := (job.read_record(job.system) or {}).get("dataset")):
                    name = dataset_of(job.read_job()["config"])
                    found.setdefault(name, set()).add(dataset["hash"])
        return found
