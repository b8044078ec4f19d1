"""A sweep's folder: `sweep.json`, and a run's folder for each job."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from rlx.errors import ConfigError, DataError
from rlx.store.folder import RunFolder
from rlx.store.trust import claim, is_own
from rlx.sweep.changes import Change
from rlx.util.files import check_format, read_json, write_text

FORMAT = 1
UNREADABLE = "unreadable"
BASIC_LAUNCHER = {"_target_": "hydra._internal.core_plugins.basic_launcher.BasicLauncher"}


def kind_of(launcher: Mapping[str, Any]) -> str:
    """Such as "basic", "joblib", "ray", "slurm" or "local"."""
    return str(launcher["_target_"]).rpartition(".")[2].removesuffix("Launcher").lower()


@dataclass
class Sweep:
    path: Path
    launcher: dict[str, Any]  # Hydra's `hydra.launcher`
    environment: dict[str, Any]  # and its `hydra.job.env_set`
    jobs: list[str] = field(default_factory=list)  # a grid's folders
    study: dict[str, Any] | None = None
    grid: dict[str, Any] | None = (
        None  # its axes and config files, which an earlier release left out
    )
    changes: list[Change] | None = None  # a grid's; an earlier release did not record them

    @classmethod
    def read(cls, folder: str | Path, trust: bool) -> Self:
        record = read_json(path := RunFolder(folder).sweep)
        check_format(record, FORMAT, path)
        try:
            sweep = cls(path.parent, **{k: v for k, v in record.items() if k != "format"})
        except TypeError as error:
            raise DataError(f"{path} cannot be read: {error}") from None
        runs_code = sweep.study or sweep.environment or sweep.launcher != BASIC_LAUNCHER
        if "_target_" in str(sweep.changes):
            runs_code = True
        if runs_code and not trust and not is_own(path.read_bytes()):
            raise ConfigError(
                f"{sweep.path} was made elsewhere, and its launcher or study can run any code. "
                "To carry it on, pass --trust."
            )
        return sweep

    def is_own(self) -> bool:
        return is_own(RunFolder(self.path).sweep.read_bytes())

    def write(self, own: bool = True) -> None:
        record = {key: value for key, value in asdict(self).items() if key != "path"}
        text = json.dumps({"format": FORMAT, **record}, indent=2) + "\n"
        if own:
            claim(text.encode())
        write_text(RunFolder(self.path).sweep, text)

    def written_jobs(self) -> dict[str, dict[str, Any]]:
        """The content of each `job.yaml` that can be read, by the job's name."""
        found = {}
        for name in self.jobs:
            with suppress(DataError):
                found[name] = self.job(name).read_job()
        return found

    def status(self, name: str) -> str:
        try:
            (job := self.job(name)).read_job()
            return job.status(job.read_result())
        except DataError:
            return UNREADABLE

    def job(self, name: str) -> RunFolder:
        if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).parts:
            raise ConfigError(f"A job's folder must lie inside {self.path}, unlike {name!r}.")
        return RunFolder(self.path / name)
