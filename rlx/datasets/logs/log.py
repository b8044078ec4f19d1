"""One file's fields, spooled to disk, so that memory does not grow with their size."""

import math
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlx.datasets.logs.roles import Field, Names
from rlx.errors import DataError

Array = NDArray[Any]
BLOCK_BYTES = 2**24


class Spool:
    """Rows in a file. It is read and never mapped, since mapped pages count as memory.

    `names` has one for each number of a row, or one for all of them.
    """

    def __init__(self, folder: Path, names: list[str], like: Array) -> None:
        self._path, self.names, self._rows = folder / uuid.uuid4().hex, names, 0
        self.shape, self.dtype = like.shape[1:], like.dtype.newbyteorder("=")
        self._row_bytes = max(math.prod(self.shape) * self.dtype.itemsize, 1)
        self.block = max(BLOCK_BYTES // self._row_bytes, 1)  # in rows

    def __len__(self) -> int:
        return self._rows

    def append(self, rows: Array) -> None:
        if rows.shape[1:] != self.shape:
            raise DataError(f"The rows of {self.names[0]} differ in length.")
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, self.dtype).data)
        self._rows += len(rows)

    def read(self, start: int, stop: int) -> Array:
        count = min(stop, self._rows) - start
        numbers, offset = count * math.prod(self.shape), start * self._row_bytes
        return np.fromfile(self._path, self.dtype, numbers, offset=offset).reshape(
            count, *self.shape
        )

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Each with its first row's number, and with flat rows."""
        for start in range(0, self._rows, self.block):
            rows = self.read(start, start + self.block)
            yield start, rows.reshape(len(rows), -1)

    def take(self, rows: Array) -> Array:
        """In one pass over the blocks that hold any of them."""
        taken, order = np.empty((len(rows), *self.shape), self.dtype), np.argsort(rows, stable=True)
        ordered, done = rows[order], 0
        while done < len(rows):
            first = int(ordered[done])
            stop = int(np.searchsorted(ordered, first + self.block))
            block = self.read(first, int(ordered[stop - 1]) + 1)
            taken[order[done:stop]], done = block[ordered[done:stop] - first], stop
        return taken

    def name_of(self, number: int) -> str:
        if len(self.names) == math.prod(self.shape):
            return self.names[number]
        return f"{', '.join(self.names)} (number {number} of its row)"


@dataclass
class Log:
    source: str
    names: Names  # what each field was read from
    fields: dict[Field, Spool]  # a gap is NaN
    place: Callable[[int], str]  # a row as the user finds it, such as "line 7"
    unused: list[str]
    ids: Array | None = None  # a number for each row's episode id
    boundaries: Array | None = None  # the steps at which episodes begin or end
    is_episode: bool = False  # it is one of a file's groups, each of which holds an episode
    is_demonstration: bool = False  # in a robot's format, whose episodes are kept whole

    def of(self, role: str) -> dict[Field, Spool]:
        """By the leaf's path."""
        return {field[1:]: spool for field, spool in self.fields.items() if field[0] == role}

    def fault(self, spool: Spool, row: int, number: int, what: str) -> DataError:
        return DataError(f"In {self.source}, {self.place(row)}: {spool.name_of(number)} {what}.")
