"""A run's dataset: preprocessed, cached, and put into a buffer."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.buffers.fixed import FixedBuffer
from rlx.datasets.cache import converted
from rlx.reproducibility.sources import source_hash, user_sources
from rlx.run.task import Task
from rlx.spec.tree import Array
from rlx.util.config_keys import targets

PART_BYTES = 32_000_000


def load_dataset(task: Task, wrapper_config: dict[str, Any]) -> tuple[FixedBuffer, Array]:
    """The steps, mapped from the cache, and each episode's return."""
    dataset, wrappers = task.dataset, task.wrappers
    assert dataset is not None
    identity = {
        "content": dataset.content_hash,
        "selection": asdict(dataset.selection),
        "wrapper": {key: value for key, value in wrapper_config.items() if key != "stack"},
        "code": source_hash(user_sources(targets(wrapper_config))),
        "libraries": [gym.__version__, cv2.__version__] if wrappers.steps else None,
    }
    data = converted(dataset.chosen, wrappers.wrap, task.inner_spec, identity)
    where = data.lengths.cumsum() - data.lengths, data.lengths
    steps = FixedBuffer(task.inner_spec, wrappers.stack, data.columns, data.finals, *where)
    return steps, data.returns


def in_order(buffer: Buffer) -> Iterator[TimeStepBatch]:
    """All the steps, in parts small enough to keep memory flat."""
    row_bytes = buffer.stack * sum(column[:1].nbytes for column in buffer.columns.values())
    size = max(PART_BYTES // row_bytes, 1)
    for start in range(0, len(buffer), size):
        yield buffer.read(np.arange(start, min(start + size, len(buffer))))
