"""The `buffer` group: where steps are held, and whether they fit there."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlx.buffers.fixed import FixedBuffer
from rlx.buffers.ring import RingBuffer, ring_bytes
from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.spec import EnvSpec
from rlx.spec.tree import Array
from rlx.util.files import writing
from rlx.util.memory import allocating
from rlx.util.progress import size_text

# `auto` holds every step of the run within these limits. The lower leaves room to extend it.
AUTO_CAPACITY = 100_000, 1_000_000


class Rollout:
    """Holds the steps of one update, whose number the algorithm sets."""

    place = "memory"

    def __init__(self) -> None:
        self.size = 0
        self.chosen: dict[str, Any] = {}

    def ring(self, spec: EnvSpec, stack: int, num_envs: int, steps: int) -> RingBuffer:
        length = steps // num_envs
        self.size = ring_bytes(spec, stack, num_envs, length)
        mend = "Lower algo.rollout_steps or env.num_envs, or what a continual method keeps."
        with allocating(self.size, f"A rollout of {steps:,} steps", mend):
            return RingBuffer(spec, stack, num_envs, length)


class Replay:
    """Holds the latest `capacity` steps, or a whole dataset, in memory."""

    place = "memory"

    def __init__(self, capacity: Count | Literal["auto"] = "auto") -> None:
        self.capacity = capacity
        self.size = 0
        self.chosen: dict[str, Any] = {}

    def ring(
        self, spec: EnvSpec, stack: int, num_envs: int, steps: int, folder: Path
    ) -> RingBuffer:
        least, most = AUTO_CAPACITY
        capacity = min(max(steps, least), most) if self.capacity == "auto" else self.capacity
        length = math.ceil(capacity / num_envs)
        self.size, self.chosen = ring_bytes(spec, stack, num_envs, length), {"capacity": capacity}
        with self._room(f"buffer.capacity={capacity}", folder):
            return RingBuffer(spec, stack, num_envs, length, self._allocate)

    def fixed(self, mapped: FixedBuffer) -> FixedBuffer:
        """Takes a dataset whose columns are mapped from the cache."""
        if self.capacity != "auto" and self.capacity < len(mapped):
            raise ConfigError(
                f"buffer.capacity={self.capacity} is less than the dataset's {len(mapped):,} "
                "steps. Use buffer.capacity=auto."
            )
        self.chosen = {"capacity": len(mapped) if self.capacity == "auto" else self.capacity}
        self.size = sum(a.nbytes for a in (*mapped.columns.values(), *mapped.finals.values()))
        if self.place == "memory":
            with allocating(self.size, "The dataset", "Use buffer=memmap to keep it on disk."):
                for arrays in (mapped.columns, mapped.finals):
                    arrays.update({key: np.array(array) for key, array in arrays.items()})
        return mapped

    def _room(self, what: str, folder: Path) -> AbstractContextManager[None]:
        mend = "Lower buffer.capacity, or use buffer=memmap to keep it on disk."
        return allocating(self.size, what, mend)

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return np.zeros(shape, dtype)


class Memmap(Replay):
    """As `replay`, in files: a dataset's cache, or nameless ones that go when the process does."""

    place = "disk"

    @contextmanager
    def _room(self, what: str, folder: Path) -> Iterator[None]:
        self._folder = next(place for place in (folder, *folder.parents) if place.exists())
        # Checkpoints hold a copy of their own, since the ring is overwritten after they are taken.
        saved = sum(path.stat().st_size for path in folder.glob("checkpoints/buffer/*"))
        if self.size + max(self.size - saved, 0) > (free := shutil.disk_usage(self._folder).free):
            raise ConfigError(
                f"{what} needs {size_text(self.size)} of disk and as much again for checkpoints, "
                f"but {size_text(free)} is free in {self._folder}. Lower buffer.capacity, or put "
                "the run on a larger disk with hydra.run.dir."
            )
        yield

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        with writing(self._folder), tempfile.TemporaryFile(dir=self._folder) as file:
            if hasattr(os, "posix_fallocate"):
                # Writing to a sparse map on a full disk would kill the process with SIGBUS.
                os.posix_fallocate(file.fileno(), 0, max(math.prod(shape) * dtype.itemsize, 1))
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
