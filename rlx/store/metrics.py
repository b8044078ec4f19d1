"""Averaging scalars between rows, and `metrics.jsonl`."""

import json
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from rlx.errors import DataError
from rlx.util.files import write_bytes, writing


class Meter:
    """The mean of each scalar since it was last drained."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, scalars: Mapping[str, Any], weight: float = 1.0) -> None:
        for name, value in scalars.items():
            total = self._sums.setdefault(name, [0.0, 0.0])
            total[0] += float(value) * weight
            total[1] += weight

    def take_in(self, other: dict[str, list[float]]) -> None:
        """Adds what another meter's `state_dict` holds."""
        for name, (total, weight) in other.items():
            self.add({name: total / weight}, weight)

    def drain(self) -> dict[str, float]:
        sums, self._sums = self._sums, {}
        return {name: total / weight for name, (total, weight) in sorted(sums.items())}

    def state_dict(self) -> dict[str, list[float]]:
        return self._sums

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._sums = state


class MetricsFile:
    """Opening it drops what was written after the checkpoint: a resume writes that again."""

    def __init__(self, path: Path) -> None:
        self._path, self._step, self._size, self._checksum = path, 0, 0, 0
        self.whole = True  # whether all rows from before the checkpoint are still there

    @contextmanager
    def opened(self, rewinds: bool) -> Iterator[None]:
        """If the resume `rewinds` past later checkpoints, their rows are kept in a spare file."""
        path, spare = self._path, self._path.with_suffix(".superseded")
        found = held = path.read_bytes() if path.exists() else b""
        if (
            not self._is_start_of(found)
            and spare.exists()
            and self._is_start_of(spare.read_bytes())
        ):
            found = spare.read_bytes()  # a resume that went back was killed before it had saved
        if rewinds:
            write_bytes(spare, found)
        kept, self.whole = found[: self._size], self._is_start_of(found)
        if not self.whole:
            kept = b"".join(row + b"\n" for row in kept.splitlines() if _step_of(row) <= self._step)
        if not held.startswith(kept):
            write_bytes(path, kept)
        self._checksum = zlib.crc32(kept)
        with writing(path):
            self._file = path.open("ab", buffering=0)
            self._file.truncate(len(kept))
        with self._file:
            yield

    def write(self, row: dict[str, Any]) -> None:
        # JSON has no NaN.
        plain = {name: value if math.isfinite(value) else None for name, value in row.items()}
        line = json.dumps(plain).encode() + b"\n"
        self._step, self._checksum = row["step"], zlib.crc32(line, self._checksum)
        with writing(self._path):
            while line:
                line = line[self._file.write(line) :]

    def state_dict(self) -> dict[str, int]:
        with writing(self._path):
            os.fsync(self._file.fileno())
        size = os.fstat(self._file.fileno()).st_size
        return {"step": self._step, "size": size, "checksum": self._checksum}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._step, self._size, self._checksum = state["step"], state["size"], state["checksum"]

    def _is_start_of(self, content: bytes) -> bool:
        is_same = self._checksum in (zlib.crc32(content[: self._size]), None)  # None: not recorded
        return is_same and len(content) >= self._size


def _step_of(line: bytes) -> float:
    """Infinite for a line that is no row."""
    try:
        return float(json.loads(line)["step"])
    except (ValueError, LookupError, TypeError):
        return math.inf


def read_rows(path: Path, having: Sequence[str] = ()) -> list[dict[str, Any]]:
    """All rows, or only those that may have one of the names, which is quicker."""
    wanted = re.compile("|".join(re.escape(json.dumps(name)) for name in having).encode())
    try:
        lines = path.read_bytes().splitlines()
        rows = from_json(b"[%b]" % b",".join(filter(wanted.search, lines)))
    except (OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {error}") from None
    if not all(isinstance(row, dict) and isinstance(row.get("step"), int) for row in rows):
        raise DataError(f"{path} has a row without a step.")
    return list(rows)


def read_curves(path: Path, names: Sequence[str]) -> dict[str, dict[int, float]]:
    """Each metric's values by step. What was not a finite number is NaN."""
    curves: dict[str, dict[int, float]] = {name: {} for name in names}
    for row in read_rows(path, names):
        for name, curve in curves.items():
            if name in row:
                curve[row["step"]] = row[name] if isinstance(row[name], int | float) else math.nan
    return curves


def logged_names(path: Path) -> set[str]:
    return {name for row in read_rows(path) for name in row} - {"step"}


def last_value(curve: dict[int, float]) -> float | None:
    return float(curve[max(curve)]) if curve else None
