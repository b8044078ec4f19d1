"""Finding the runs under some folders."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rlx.errors import ConfigError

LOG_TIME = len("2025-01-31 23:59:59,999")


def run_folders(roots: Sequence[str]) -> list[Path]:
    """Each once, however many of the roots lead to it."""
    for root in roots:
        if not Path(root).expanduser().is_dir():
            raise ConfigError(f"{root} is not a folder.")
    seen: set[Path] = set()
    return sorted(path for root in roots for path in _walk(Path(root).expanduser(), seen))


def newest_run(root: str) -> Path | None:
    """The one that started last. A sweep's job that still waits has not started."""
    started = [path for path in run_folders([root]) if (path / "config.yaml").exists()]
    return max(started, key=lambda path: (started_at(path), path), default=None)


def started_at(run: Path) -> datetime:
    """In local time. The log's first line has it, and unlike a file's date it survives a copy."""
    with suppress(OSError, ValueError), (run / "run.log").open("rb") as log:
        return datetime.fromisoformat(log.read(LOG_TIME).decode()).replace(tzinfo=None)
    written = next(path for path in (run / "config.yaml", run / "job.yaml", run) if path.exists())
    return datetime.fromtimestamp(written.stat().st_mtime)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    for place, children, files in os.walk(folder, followlinks=True):
        path, names = Path(place).resolve(), set(files)
        is_run = "job.yaml" in names or (
            "config.yaml" in names and bool(names & {"result.json", "system.json"})
        )
        if is_run and path not in seen:
            yield path
        # A run's own folders hold copies of its record, but other runs may lie beside them.
        own = {"checkpoints", "code", "wandb"} if is_run or "sweep.json" in names else set()
        children[:] = [] if path in seen else [c for c in children if c[0] != "." and c not in own]
        seen.add(path)
