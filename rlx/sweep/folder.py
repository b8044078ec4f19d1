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
from rlx.sweep.job_file import Job, read_job
from rlx.sweep.migrations import upgraded_record
from rlx.util.files import check_format, read_json, write_text

FORMAT = 1
DATABASE, PARTIAL_DATABASE = "study.db", ".study.db.partial"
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
    grid: dict[str, Any] | None = None  # its axes and config files; see `recovered_grid` if None
    changes: list[Change] = field(default_factory=list)  # a grid's
    changes_known: bool = True  # if not, `migrations.complete` finds them; it is never stored

    @classmethod
    def read(cls, folder: str | Path, trust: bool) -> Self:
        record = read_json(path := RunFolder(folder).sweep)
        check_format(record, FORMAT, path)
        del record["format"]
        try:
            sweep = cls(path.parent, **upgraded_record(record, path.parent))
        except (TypeError, KeyError) as error:
            raise DataError(f"{path} cannot be read: {error}") from None
        runs_code = sweep.study or sweep.environment or sweep.launcher != BASIC_LAUNCHER
        if runs_code or "_target_" in str(sweep.changes):
            sweep.require_trust(trust, "run its launcher or study, which can run any code")
        return sweep

    def is_own(self) -> bool:
        return is_own(RunFolder(self.path).sweep.read_bytes())

    def require_trust(self, trust: bool, purpose: str) -> None:
        if not (trust or self.is_own()):
            raise ConfigError(f"{self.path} was made elsewhere. To {purpose}, pass --trust.")

    def write(self, own: bool = True) -> None:
        record = {k: v for k, v in asdict(self).items() if k not in ("path", "changes_known")}
        text = json.dumps({"format": FORMAT, **record}, indent=2) + "\n"
        if own:
            claim(text.encode())
        write_text(RunFolder(self.path).sweep, text)

    def written_jobs(self) -> dict[str, Job]:
        """Those that can be read, by name."""
        found = {}
        for name in self.jobs:
            with suppress(DataError):
                found[name] = read_job(self.job(name))
        return found

    def can_run(self, name: str, retry_failed: bool = True) -> bool:
        """Not if its files are damaged, or a study has pruned it."""
        try:
            (job := self.job(name)).read_job()
            status = job.read_result()["status"]
        except DataError:
            return False
        return status != "pruned" and (retry_failed or status != "failed")

    def job(self, name: str) -> RunFolder:
        if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).parts:
            raise ConfigError(f"A job's folder must lie inside {self.path}, unlike {name!r}.")
        return RunFolder(self.path / name)
