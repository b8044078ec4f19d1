"""The buffer that holds a dataset."""

import numpy as np

from rlx.buffers.buffer import Buffer
from rlx.spec import EnvSpec
from rlx.spec.tree import Array, Leaves


class FixedBuffer(Buffer):
    """Whole episodes, each at its row in `starts`. It is never written to."""

    def __init__(
        self,
        spec: EnvSpec,
        stack: int,
        columns: Leaves,
        finals: Leaves,
        starts: Array,
        lengths: Array,
    ) -> None:
        super().__init__(spec, stack, 1, columns, finals)
        self._starts, self._lengths = starts, lengths
        self._firsts = lengths.cumsum() - lengths
        self._size = int(lengths.sum())

    def __len__(self) -> int:
        return self._size

    def episodes(self) -> tuple[Array, Array]:
        return self._firsts, self._lengths

    def subset(self, episodes: Array) -> "FixedBuffer":
        """Some of the episodes, over the same columns."""
        where = self._starts[episodes], self._lengths[episodes]
        return FixedBuffer(self.frame_spec, self.stack, self.columns, self.finals, *where)

    def _locate(self, indices: Array) -> Array:
        episode = np.searchsorted(self._firsts, indices, side="right") - 1
        rows: Array = self._starts[episode] + indices - self._firsts[episode]
        return rows
