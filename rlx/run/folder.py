"""A run's folder: its files, and who may write there."""

import hashlib
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from rlx.errors import ConfigError, DataError
from rlx.files import cache_folder, check_format, read_json, write_json, write_text
from rlx.progress import log

FORMAT = 1


def unique_name() -> str:
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config, self.system = self.path / "config.yaml", self.path / "system.json"
        self.metrics, self.result = self.path / "metrics.jsonl", self.path / "result.json"
        self.checkpoints, self.code = self.path / "checkpoints", self.path / "code"
        self.log, self.videos = self.path / "run.log", self.path / "videos"

    def require_unused(self) -> None:
        if any(
            path.exists() for path in (self.config, self.result, self.metrics, self.checkpoints)
        ):
            raise ConfigError(
                f"{self.path} already holds a run. Carry it on with `rlx resume`, or choose "
                "another hydra.run.dir."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when its holder dies, so a stale one never blocks."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", blocking=False)
            lock.acquire()
        except Timeout:
            raise ConfigError(f"Another process is running {self.path}.") from None
        except OSError as error:
            raise ConfigError(f"The run's folder {self.path} cannot be written: {error}") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def logging(self) -> Iterator[None]:
        handler = logging.FileHandler(self.log, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.disabled = False  # configuring logging, as Hydra does, may have switched it off
        log.addHandler(handler)
        try:
            yield
        finally:
            log.removeHandler(handler)
            handler.close()

    def write_config(self, config: dict[str, Any], own: bool) -> None:
        text = yaml.safe_dump({"format": FORMAT, **config}, sort_keys=False, allow_unicode=True)
        if own:
            mark = _ownership_mark(text.encode())
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        write_text(self.config, text)

    def read_config(self) -> dict[str, Any]:
        """As plain YAML: nothing in it is interpolated."""
        if not self.config.is_file():
            raise DataError(f"{self.path} is not a run's folder: it has no config.yaml.")
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError as error:
            raise DataError(f"{self.config} cannot be read: {error}") from None
        check_format(config if isinstance(config, dict) else {}, FORMAT, self.config)
        return {key: value for key, value in config.items() if key != "format"}

    def is_own(self) -> bool:
        """Whether this user made the run, with the config as it now stands."""
        return _ownership_mark(self.config.read_bytes()).exists()

    def write_result(self, result: dict[str, Any]) -> None:
        write_json(self.result, result)

    def read_record(self, path: Path) -> dict[str, Any] | None:
        """`result.json` or `system.json`, which a run killed at its very start may lack."""
        if not path.exists():
            return None
        record = read_json(path)
        check_format(record, FORMAT, path)
        return record


def _ownership_mark(config: bytes) -> Path:
    return cache_folder() / "own_runs" / hashlib.sha256(config).hexdigest()
