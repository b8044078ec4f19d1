"""The arrays through which single envs and their run exchange a step, a row for each env."""

import math
import mmap
import os
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

Row = tuple[tuple[int, ...], np.dtype[Any]]
Path = tuple[str, ...]
Layout = tuple[int, dict[Path, Row], dict[Path, Row], int]
"""The envs, the leaves of an observation and of an action, and the numbers kept of an info."""
ALIGNMENT = 64


class Board:
    """With `file`, the descriptor of `shared_file`, it is the same in every process."""

    def __init__(
        self,
        size: int,
        observation: dict[Path, Row],
        actions: dict[Path, Row],
        info: int,
        file: int | None = None,
    ) -> None:
        self.layout = size, observation, actions, info
        # A nested action is a record, with a field for each leaf.
        fields = [(repr(path), dtype, shape) for path, (shape, dtype) in actions.items()]
        action = actions[()] if () in actions else ((), np.dtype(fields, align=True))
        scalars = [((), np.dtype(code)) for code in ("f4", "?", "?", "f8", *["i8"] * 5)]
        rows = [
            action,
            ((info,), np.dtype("f4")),
            *scalars,
            *observation.values(),
            *observation.values(),
        ]
        lengths = [size * math.prod(shape) * dtype.itemsize for shape, dtype in rows]
        starts = np.cumsum([0, *(math.ceil(n / ALIGNMENT) * ALIGNMENT for n in lengths)]).tolist()
        if file is not None and os.fstat(file).st_size < starts[-1]:
            os.ftruncate(file, starts[-1])
        memory = bytearray(starts[-1]) if file is None else mmap.mmap(file, starts[-1])
        arrays: list[NDArray[Any]] = [
            np.ndarray((size, *shape), dtype, memory, start)
            for (shape, dtype), start in zip(rows, starts, strict=False)
        ]
        self.action, self.info, self.reward, self.terminated, self.truncated, *arrays = arrays
        # Of an episode that has just finished, and otherwise a length of 0.
        self.score, self.length, *arrays = arrays
        self.member, *arrays = arrays  # which of a mixture's tasks took the step
        self.replayed, *arrays = arrays  # a count of steps, which shows that a restore goes on
        self.run_step, *arrays = arrays  # in the first row: the run's steps so far
        self.busy, *arrays = arrays  # in the row of a group's first env: the env that it is in
        self.actions = {path: self.action[repr(path)] if path else self.action for path in actions}
        self.observation = dict(zip(observation, arrays, strict=False))
        self.final = dict(zip(observation, arrays[len(observation) :], strict=True))


def shared_file() -> int:
    """It has no name, so nothing is left of it however the processes end."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rlx")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
