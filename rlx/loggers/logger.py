"""What every logger offers. This one does nothing: it is `logger=none`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.learner.media import Media


@dataclass(frozen=True)
class Opening:
    """A run as it starts or resumes."""

    folder: Path
    config: dict[str, Any]
    system: dict[str, Any]
    step: int
    label: str  # what sets it apart in its sweep, if anything does but the seed
    setting: str  # a digest that is the same for the seeds of one setting


class Logger:
    def start(self, run: Opening) -> None:
        """Called when a run starts, and again when it resumes."""

    def log(self, row: dict[str, Any]) -> None:
        """Takes a row of `metrics.jsonl`."""

    def log_media(self, step: int, name: str, media: Media) -> None:
        """Takes a histogram or an image."""

    def finish(self, result: dict[str, Any], video: Path | None, policy: list[Path]) -> None:
        """Called however the run ends, also if `start` was not.

        `policy` lists, for a finished run, the files in its folder that `rlx.load_policy` needs.
        """
