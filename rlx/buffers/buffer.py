"""Reading steps from columns in which each observation stands once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from rlx.batch import TimeStepBatch
from rlx.batch.columns import AGE, FINAL, REWARD, TERMINATED, TRUNCATED
from rlx.batch.step_type import step_types
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import stacked
from rlx.spec.tree import Array, Leaves

PART_BYTES = 32_000_000


class Buffer(ABC):
    """Steps with indices from 0 (the oldest) up to `len`; index + `num_envs` is the next in time.

    A step's next observation is the following row's. At an episode's end that row belongs to the
    next episode, so final observations stand apart, in `finals`. Frames are stacked on reading.
    """

    gives_next_actions = False  # as `extras["next_action"]`, which means nothing where one ended
    gives_chunks_of = 0  # so many actions from each step on, as `extras["chunk"]`

    def __init__(
        self, frame_spec: EnvSpec, stack: int, num_envs: int, columns: Leaves, finals: Leaves
    ) -> None:
        self.frame_spec, self.stack, self.num_envs = frame_spec, stack, num_envs
        self.spec = EnvSpec(stacked(frame_spec.observation, stack), frame_spec.action)
        self.columns, self.finals = columns, finals
        self._rows = len(columns[REWARD])

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def episodes(self) -> tuple[Array, Array]:
        """The first index and the length of every episode that is held whole."""

    @abstractmethod
    def _locate(self, indices: Array) -> Array:
        """The columns' rows for these indices."""

    def read(
        self, indices: Array, until: Array | None = None, *, env: int | None = None
    ) -> TimeStepBatch:
        """The steps at `indices`, of any shape. With `env`, they count that env's steps alone.

        For n-step returns, the next observation and end flags are taken from the steps at `until`.
        """
        if env is not None:
            if not 0 <= env < self.num_envs:
                raise IndexError(f"There is no env {env}: the buffer has {self.num_envs}.")
            indices = np.asarray(indices) * self.num_envs + env
            until = None if until is None else np.asarray(until) * self.num_envs + env
        rows = self._locate(indices)
        last = rows if until is None else self._locate(until)
        terminated, truncated = self.columns[TERMINATED][last], self.columns[TRUNCATED][last]
        first, size = self.columns[AGE][rows] == 0, rows.shape
        extras = self._field("extras", rows)
        if self.gives_next_actions:
            following = self._field("action", (last + self.num_envs) % self._rows)
            extras |= {("next_action", *path): leaf for path, leaf in following.items()}
        if self.gives_chunks_of:
            extras |= self._chunks(np.asarray(indices))
        return TimeStepBatch.unchecked(
            spec=self.spec,
            observation=tree.nest(self._observations(rows), size),
            action=tree.nest(self._field("action", rows), size),
            reward=torch.from_numpy(self.columns[REWARD][rows]),
            next_observation=tree.nest(self._successors(last, terminated | truncated), size),
            terminated=torch.from_numpy(terminated),
            truncated=torch.from_numpy(truncated),
            step_type=torch.from_numpy(step_types(first, terminated, truncated)),
            info=tree.nest(self._field("info", rows), size),
            extras=tree.nest(extras, size),
        )

    def in_order(self) -> Iterator[TimeStepBatch]:
        """All the steps, in parts small enough to keep memory flat."""
        row_bytes = self.stack * sum(column[:1].nbytes for column in self.columns.values())
        size = max(PART_BYTES // row_bytes, 1)
        for start in range(0, len(self), size):
            yield self.read(np.arange(start, min(start + size, len(self))))

    def rewards(self, indices: Array) -> Array:
        return self.columns[REWARD].take(self._locate(indices))

    def ages(self, indices: Array) -> Array:
        """How many steps came before each in its episode."""
        return self.columns[AGE].take(self._locate(indices))

    def frames(self, indices: Array, path: tree.Path) -> Array:
        """One leaf of each step's observation, not stacked."""
        frames: Array = self.columns["observation", *path].take(self._locate(indices), 0)
        return frames

    def next_frames(self, indices: Array, path: tree.Path) -> Array:
        """One leaf of each step's next observation, not stacked."""
        rows, pool = self._locate(indices), self.finals[path]
        following = (rows + self.num_envs) % self._rows
        frames: Array = self.columns["observation", *path].take(following, 0)
        ended = self.columns[TERMINATED][rows] | self.columns[TRUNCATED][rows]
        frames[ended] = pool[self.columns[FINAL][rows[ended]] % len(pool)]
        return frames

    def history(self, indices: Array) -> Array:
        """How many earlier steps of each step's episode are held."""
        held: Array = np.minimum(self.ages(indices), indices // self.num_envs)
        return held

    def future(self, indices: Array) -> Array:
        """How many later steps of each step's episode are held. It is found by bisection."""
        found = np.zeros(len(indices), np.int64)
        age, most = self.ages(indices), (len(self) - 1 - indices) // self.num_envs
        for power in reversed(range(int(most.max(initial=0)).bit_length())):
            tried = np.minimum(found + 2**power, most)
            same_episode = self.ages(indices + tried * self.num_envs) == age + tried
            found = np.where(same_episode, tried, found)
        return found

    @property
    def dropped(self) -> int:
        """The steps that were overwritten. An index plus this names a step for good."""
        return 0

    @property
    def capacity(self) -> int:
        return len(self)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.columns.values(), *self.finals.values()))

    def windows(self, indices: Array, length: int) -> tuple[Array, Array]:
        """Indices (B, length) of the steps from each index on, and a mask of those that exist.

        A window stops at its episode's end and at the newest step, and repeats its last index.
        """
        ahead = indices[:, None] + self.num_envs * np.arange(length)
        rows = self._locate(np.minimum(ahead, len(self) - 1))
        ended = self.columns[TERMINATED][rows] | self.columns[TRUNCATED][rows]
        mask = (ahead < len(self)) & (ended.cumsum(1) == ended)
        return np.maximum.accumulate(ahead * mask, axis=1), mask

    def _chunks(self, indices: Array) -> Leaves:
        """Past an episode's end its last action repeats. After a timeout that is only a filler."""
        window, is_real = self.windows(indices.ravel(), self.gives_chunks_of)
        rows = self._locate(window).reshape(*indices.shape, -1)
        chunks = {("chunk", *path): leaf for path, leaf in self._field("action", rows).items()}
        return chunks | {
            ("chunk_known",): is_real.reshape(rows.shape) | self.columns[TERMINATED][rows]
        }

    def _field(self, name: str, rows: Array) -> Leaves:
        return {
            key[1:]: column.take(rows, 0) for key, column in self.columns.items() if key[0] == name
        }

    def _stacked_rows(self, rows: Array, ages: Array) -> Array:
        """The rows of each stack. Early in an episode its first frame repeats, as in Gymnasium."""
        back = np.minimum(np.arange(self.stack - 1, -1, -1), ages[..., None])
        stack: Array = (rows[..., None] - back * self.num_envs) % self._rows
        return stack

    def _observations(self, rows: Array) -> Leaves:
        if self.stack > 1:
            rows = self._stacked_rows(rows, self.columns[AGE][rows])
        return self._field("observation", rows)

    def _successors(self, rows: Array, ended: Array) -> Leaves:
        following = (rows + self.num_envs) % self._rows
        if self.stack > 1:
            following = self._stacked_rows(following, self.columns[AGE][rows] + 1)
        leaves = self._field("observation", following)
        if np.count_nonzero(ended):
            newest = np.nonzero(ended)
            numbers = self.columns[FINAL][rows[newest]]
            if self.stack > 1:
                newest += (np.full(len(numbers), self.stack - 1),)
            for path, pool in self.finals.items():
                self._put(leaves[path], newest, pool[numbers % len(pool)])
        return leaves

    def _put(self, leaf: Any, where: tuple[Array, ...], values: Array) -> None:
        leaf[where] = values
