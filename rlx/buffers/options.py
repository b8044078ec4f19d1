"""The `buffer` group: where steps are held, and whether they fit there."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from rlx.buffers.fixed import FixedBuffer
from rlx.buffers.ring import Allocate, RingBuffer, ring_bytes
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

    place, is_replay = "memory", False

    def settled(self, steps: int, is_dataset: bool = False) -> Self:
        """`steps` are the run's, or those of its dataset."""
        return self

    def share(self, processes: int) -> Self:
        """What each of them holds, once it is settled."""
        return self

    def ring(
        self, spec: EnvSpec, stack: int, num_envs: int, rollout: int, folder: Path
    ) -> RingBuffer:
        layout = spec, stack, num_envs, rollout // num_envs
        mend = "Lower algo.rollout_steps or env.num_envs, or what a continual method keeps."
        with allocating(ring_bytes(*layout), f"A rollout of {rollout:,} steps", mend):
            return RingBuffer(*layout)

    def fixed(self, mapped: FixedBuffer) -> FixedBuffer:
        """Takes a dataset whose columns are mapped from the cache."""
        return mapped


@dataclass(frozen=True)
class Replay(Rollout):
    """Holds the latest `capacity` steps, or a whole dataset, in memory."""

    is_replay = True
    capacity: Count | Literal["auto"] = "auto"

    def settled(self, steps: int, is_dataset: bool = False) -> Self:
        if self.capacity == "auto":
            least, most = AUTO_CAPACITY
            return replace(self, capacity=steps if is_dataset else min(max(steps, least), most))
        if is_dataset and self.capacity < steps:
            raise ConfigError(
                f"buffer.capacity={self.capacity} is less than the dataset's {steps:,} steps. "
                "Use buffer.capacity=auto."
            )
        return self

    def share(self, processes: int) -> Self:
        return replace(self, capacity=math.ceil(int(self.capacity) / processes))

    def ring(
        self, spec: EnvSpec, stack: int, num_envs: int, rollout: int, folder: Path
    ) -> RingBuffer:
        layout = spec, stack, num_envs, math.ceil(int(self.capacity) / num_envs)
        with self._room(ring_bytes(*layout), folder) as allocate:
            return RingBuffer(*layout, allocate)

    def fixed(self, mapped: FixedBuffer) -> FixedBuffer:
        if self.place == "memory":
            with allocating(mapped.nbytes, "The dataset", "Use buffer=memmap to keep it on disk."):
                for arrays in (mapped.columns, mapped.finals):
                    arrays.update({key: np.array(array) for key, array in arrays.items()})
        return mapped

    @contextmanager
    def _room(self, size: int, folder: Path) -> Iterator[Allocate]:
        mend = "Lower buffer.capacity, or use buffer=memmap to keep it on disk."
        with allocating(size, f"buffer.capacity={self.capacity}", mend):
            yield np.zeros


class Memmap(Replay):
    """As `replay`, in files: a dataset's cache, or nameless ones that go when the process does."""

    place = "disk"

    @contextmanager
    def _room(self, size: int, folder: Path) -> Iterator[Allocate]:
        home = next(place for place in (folder, *folder.parents) if place.exists())
        # Checkpoints hold a copy of their own, since the ring is overwritten after they are taken.
        saved = sum(path.stat().st_size for path in folder.glob("checkpoints/buffer/*"))
        if size + max(size - saved, 0) > (free := shutil.disk_usage(home).free):
            raise ConfigError(
                f"buffer.capacity={self.capacity} needs {size_text(size)} of disk and as much "
                f"again for checkpoints, but {size_text(free)} is free in {home}. Lower "
                "buffer.capacity, or put the run on a larger disk with hydra.run.dir."
            )
        yield partial(_mapped, home)


def _mapped(folder: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    with writing(folder), tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            # Writing to a sparse map on a full disk would kill the process with SIGBUS.
            os.posix_fallocate(file.fileno(), 0, max(math.prod(shape) * dtype.itemsize, 1))
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
