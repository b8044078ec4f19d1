"""A buffer's observations, kept on an accelerator too, so that batches are gathered there."""

from typing import Any

import numpy as np
import torch

from rlx.batch import TimeStepBatch
from rlx.buffers.buffer import Buffer
from rlx.buffers.ring import RingBuffer
from rlx.device import memory_left, sent
from rlx.spec.tree import Array, Leaves, Path

BYTES_AT_A_TIME = 2**26


def observation_columns(buffer: Buffer) -> Leaves:
    return {key[1:]: column for key, column in buffer.columns.items() if key[0] == "observation"}


def is_worth_mirroring(buffer: Buffer, device: torch.device) -> bool:
    """Batches are the same either way, so this may depend on the memory that happens to be free."""
    columns = observation_columns(buffer).values()
    return 2 * sum(column.nbytes for column in columns) < memory_left(device)


class Mirror(Buffer):
    """Reads as `source` does. Rows are chosen on the host, and observations never pass through."""

    def __init__(self, source: Buffer, device: torch.device) -> None:
        layout = source.frame_spec, source.stack, source.num_envs
        super().__init__(*layout, source.columns, source.finals)
        self._source, self._device = source, device
        self.gives_next_actions = source.gives_next_actions
        self.gives_chunks_of = source.gives_chunks_of
        self._frames = {
            path: torch.tensor(column[:0], device=device).new_empty(column.shape)
            for path, column in observation_columns(source).items()
        }
        self._copied_until = 0
        if not isinstance(source, RingBuffer):
            self._copy(np.arange(self._rows))

    def __len__(self) -> int:
        return len(self._source)

    @property
    def dropped(self) -> int:
        return self._source.dropped

    @property
    def capacity(self) -> int:
        return self._source.capacity

    def episodes(self) -> tuple[Array, Array]:
        return self._source.episodes()

    def read(
        self, indices: Array, until: Array | None = None, *, env: int | None = None
    ) -> TimeStepBatch:
        ring = self._source
        if isinstance(ring, RingBuffer) and ring.time > self._copied_until:
            self._copy(ring.rows_between(max(self._copied_until, ring.oldest_time), ring.time + 1))
            self._copied_until = ring.time
        return super().read(indices, until, env=env).to(self._device)

    def _locate(self, indices: Array) -> Array:
        return self._source._locate(indices)

    def _field(self, name: str, rows: Array) -> dict[Path, Any]:
        if name != "observation":
            return super()._field(name, rows)
        index = self._sent(rows)
        return {path: frames[index] for path, frames in self._frames.items()}

    def _put(self, leaf: Any, where: tuple[Array, ...], values: Array) -> None:
        leaf[tuple(map(self._sent, where))] = self._sent(values)

    def _copy(self, rows: Array) -> None:
        for path, column in observation_columns(self._source).items():
            count = max(BYTES_AT_A_TIME // column[:1].nbytes, 1)
            for start in range(0, len(rows), count):
                part = rows[start : start + count]
                self._put(self._frames[path], (part,), column[part])

    def _sent(self, array: Array) -> torch.Tensor:
        return sent(torch.from_numpy(np.asarray(array, order="C")), self._device)
