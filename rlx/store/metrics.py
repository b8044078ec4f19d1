"""Averaging scalars between rows, and `metrics.jsonl`."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from rlx.errors import DataError


class Meter:
    """The mean of each scalar since it was last drained."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, scalars: Mapping[str, Any], weight: float = 1.0) -> None:
        for name, value in scalars.items():
            total = self._sums.setdefault(name, [0.0, 0.0])
            total[0] += float(value) * weight
            total[1] += weight

    def drain(self) -> dict[str, float]:
        sums, self._sums = self._sums, {}
        return {name: total / weight for name, (total, weight) in sorted(sums.items())}

    def state_dict(self) -> dict[str, list[float]]:
        return self._sums

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._sums = state


class MetricsFile:
    """Opening it drops whatever was written after `size` bytes: a resume writes that again."""

    def __init__(self, path: Path, size: int) -> None:
        self._file = path.open("ab")
        self._file.truncate(min(size, self._file.tell()))

    def write(self, row: dict[str, Any]) -> None:
        # JSON has no NaN.
        plain = {name: value if math.isfinite(value) else None for name, value in row.items()}
        self._file.write(json.dumps(plain).encode() + b"\n")
        self._file.flush()

    def synced_size(self) -> int:
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()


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
