"""A run's folder and its files."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from rlx.errors import CannotWrite, ConfigError, DataError
from rlx.store.heartbeat import is_alive
from rlx.store.migrations import migrated
from rlx.store.trust import claim, is_own
from rlx.util.files import check_format, read_json, write_json, write_text, writing
from rlx.util.progress import log
from rlx.util.secrets import hidden, with_texts
from rlx.util.yaml import read_stored_yaml

FORMAT = 1
NOT_STARTED = "not started"


def unique_name() -> str:
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


def blank_result(status: str, steps: int) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "status": status,
        "steps": steps,
        "stopped_by": None,
        "eval": None,
        "evals": {},
        "offline": None,
        "tasks": None,
        "best": None,
        "baselines": {},
        "fingerprint": None,
        "exact": True,
        "fastpath": [],
        "error": None,
    }


class _QuietHandler(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return hidden(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, the run's own message says so once."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config, self.system = self.path / "config.yaml", self.path / "system.json"
        self.metrics, self.result = self.path / "metrics.jsonl", self.path / "result.json"
        self.checkpoints, self.code = self.path / "checkpoints", self.path / "code"
        self.log, self.videos = self.path / "run.log", self.path / "videos"
        self.media = self.path / "media"
        self.sweep = self.path / "sweep.json"  # in a sweep's own folder, instead of the rest
        self.job = self.path / "job.yaml"  # in a sweep: what is to run here

    def identity(self) -> tuple[int, int] | None:
        """What stays the same when the folder is renamed. None if it has gone."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def moved(self) -> CannotWrite:
        return CannotWrite(
            f"{self.path} was moved or deleted while in use. Carry on with `rlx resume` where it "
            "is now."
        )

    def require_unused(self) -> None:
        files = self.config, self.result, self.metrics, self.checkpoints, self.sweep
        if any(path.exists() for path in files):
            raise ConfigError(
                f"{self.path} already holds a run or a sweep. Carry it on with `rlx resume`, or "
                "choose another folder."
            )

    @contextmanager
    def logging(self) -> Iterator[None]:
        with writing(self.log):
            handler = _QuietHandler(self.log, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.disabled = False  # configuring logging, as Hydra does, may have switched it off
        log.addHandler(handler)
        try:
            yield
        finally:
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()

    def write_config(self, config: dict[str, Any], own: bool) -> None:
        _write_yaml(self.config, config, own)

    def read_config(self) -> dict[str, Any]:
        """As plain YAML: nothing in it is interpolated."""
        if not self.config.is_file():
            raise DataError(f"{self.path} is not a run's folder: it has no config.yaml.")
        return migrated(_read_yaml(self.config))

    def write_job(self, config: dict[str, Any], label: str, overrides: list[str]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        _write_yaml(self.job, {"label": label, "overrides": overrides, "config": config}, own=True)

    def read_job(self) -> dict[str, Any]:
        if not isinstance((job := _read_yaml(self.job)).get("config"), dict):
            raise DataError(f"{self.job} holds no config.")
        return job | {"config": migrated(job["config"])}

    def is_own(self) -> bool:
        """Whether this user made the run, with the config as it now stands."""
        return is_own((self.config if self.config.exists() else self.job).read_bytes())

    def write_result(self, result: dict[str, Any]) -> None:
        write_json(self.result, result | {"error": with_texts(result.get("error"), hidden)})

    def read_result(self) -> dict[str, Any]:
        return self.read_record(self.result) or blank_result(NOT_STARTED, 0)

    def status(self, result: dict[str, Any]) -> str:
        """As `rlx status` has it. A run that was killed had no chance to say so."""
        if result["status"] == "running":
            return "running" if is_alive(self.path) else "killed"
        return {NOT_STARTED: "waiting", "interrupted": "stopped"}.get(
            result["status"], str(result["status"])
        )

    def read_record(self, path: Path) -> dict[str, Any] | None:
        """`result.json` or `system.json`, which a run killed at its very start may lack."""
        if not path.exists():
            return None
        try:
            record = read_json(path)
        except DataError as error:
            raise DataError(f"{error}. To resume the run without it, delete it.") from None
        check_format(record, FORMAT, path)
        return record


def _write_yaml(path: Path, content: dict[str, Any], own: bool) -> None:
    text = yaml.safe_dump({"format": FORMAT, **content}, sort_keys=False, allow_unicode=True)
    if own:
        claim(text.encode())
    write_text(path, text)


def _read_yaml(path: Path) -> dict[str, Any]:
    content = read_stored_yaml(path)
    check_format(content, FORMAT, path)
    return {key: value for key, value in content.items() if key != "format"}
