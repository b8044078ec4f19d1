"""What every logger offers. This one does nothing: it is `logger=none`."""

from pathlib import Path
from typing import Any


class Logger:
    def start(self, folder: Path, config: dict[str, Any], system: dict[str, Any]) -> None:
        """Called when a run starts, and again when it resumes."""

    def log(self, row: dict[str, Any]) -> None:
        """Takes a row of `metrics.jsonl`."""

    def finish(self, result: dict[str, Any], video: Path | None) -> None:
        """Called however the run ends, also if `start` was not."""
