"""Giving all jobs of a sweep the same dataset and other runs' policies, whenever they start."""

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


def other_runs(config: dict[str, Any]) -> list[str]:
    """Those whose policies it takes."""
    return [*filter(None, (config["init_from"], config["teacher"])), *config["opponents"]["runs"]]


def kept_source(sweep: Path, config: dict[str, Any]) -> Path:
    """A folder that holds what was taken from other runs, where a run keeps its own copy."""
    keys = {key: config[key] for key in ("init_from", "init_checkpoint", "init_parts")}
    keys |= {"teacher": config["teacher"]} if config["teacher"] else {}
    keys |= {"opponents": runs} if (runs := config["opponents"]["runs"]) else {}
    return sweep / SOURCES / digest(flat(keys))


def keep_source(sweep: Path, config: dict[str, Any]) -> None:
    """Copies the other runs' policies once, since these may be trained further or deleted."""
    from rlx.api.build import parts_of
    from rlx.api.opponents import saved_opponents
    from rlx.api.teacher import saved_teacher
    from rlx.run.warm_start import starting_point
    from rlx.store.checkpoints import Checkpoints

    kept = Checkpoints(RunFolder(kept_source(sweep, config)).checkpoints)

    def start() -> dict[str, Any]:
        with parts_of(config | {"device": config["device"] | {"name": "cpu"}}) as parts:
            return starting_point(parts, kept)

    teacher, opponents = config["teacher"], config["opponents"]["runs"]
    sources = [
        (config["init_from"], kept.initial, start),
        (teacher, kept.teacher, lambda: saved_teacher(teacher, kept)),
        (opponents, kept.opponents, lambda: saved_opponents(opponents, kept)),
    ]
    for path, read in (
        (path, read) for named, path, read in sources if named and not path.exists()
    ):
        with suppress(UserError), muted():  # the job tells of a source that cannot be read
            state = read()
            with writing(kept.folder):
                kept.folder.mkdir(parents=True, exist_ok=True)
            kept.put_copy(path, state)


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
