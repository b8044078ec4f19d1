"""The buffer that envs write into."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rlx.batch import TimeStepBatch
from rlx.batch.columns import AGE, FINAL, REWARD, TERMINATED, TRUNCATED, column_layout
from rlx.buffers.buffer import Buffer
from rlx.spec import EnvSpec
from rlx.spec.tree import Array, Leaves

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]


def ring_bytes(spec: EnvSpec, stack: int, num_envs: int, length: int) -> int:
    row = sum(dtype.itemsize * math.prod(shape) for shape, dtype in column_layout(spec).values())
    return row * num_envs * (length + stack)


class RingBuffer(Buffer):
    """Holds the latest `length` steps of each env. `time` counts the steps added for each."""

    def __init__(
        self, spec: EnvSpec, stack: int, num_envs: int, length: int, allocate: Allocate = np.zeros
    ) -> None:
        # Beyond its steps it holds the present observation, and the oldest step's earlier frames.
        self.length, self.span = length, length + stack
        columns = {
            key: allocate((self.span * num_envs, *shape), dtype)
            for key, (shape, dtype) in column_layout(spec).items()
        }
        finals = {
            key[1:]: allocate((num_envs, *column.shape[1:]), column.dtype)
            for key, column in columns.items()
            if key[0] == "observation"
        }
        super().__init__(spec, stack, num_envs, columns, finals)
        self._allocate = allocate
        self.time = self._cleared_at = 0
        self._finals_added = self._finals_dropped = 0

    def __len__(self) -> int:
        return min(self.time - self._cleared_at, self.length) * self.num_envs

    @property
    def dropped(self) -> int:
        return max(self.time - self.length, self._cleared_at) * self.num_envs

    @property
    def capacity(self) -> int:
        return self.length * self.num_envs

    def begin(self, observation: Leaves, envs: Array | None = None) -> None:
        """Starts new episodes in `envs`, or in all. One that was under way ends as a timeout."""
        chosen = np.arange(self.num_envs) if envs is None else envs
        rows = self._at(self.time).start + chosen
        if (under_way := rows[self.columns[AGE][rows] > 0]).size:
            previous = (under_way - self.num_envs) % self._rows
            self.columns[TRUNCATED][previous] = True
            self._keep_finals(previous, self._field("observation", under_way))
        self.columns[AGE][rows] = 0
        for path, values in observation.items():
            self.columns["observation", *path][rows] = values

    def clear(self) -> None:
        """Drops every step that is held. Every env must be at the start of an episode."""
        self._cleared_at = self.time

    def present(self) -> Leaves:
        """What each env shows now, stacked: the observations to act on."""
        rows = self._at(self.time)
        if self.stack == 1:  # a slice is quicker, and this comes at every step
            return {path: self.columns["observation", *path][rows].copy() for path in self.finals}
        return self._observations(np.arange(rows.start, rows.stop))

    def first(self) -> Array:
        """Whether each env's present observation begins an episode."""
        is_first: Array = self.columns[AGE][self._at(self.time)] == 0
        return is_first

    def add(
        self,
        action: Leaves,
        reward: Array,
        terminated: Array,
        truncated: Array,
        observation: Leaves,
        final: Leaves | None,
        more: Leaves,
    ) -> None:
        """Adds a step of every env. Where one ended, `observation` starts its next episode, and
        `final` has a row with the ended one's last observation. `more` holds other columns."""
        columns, now, following = self.columns, self._at(self.time), self._at(self.time + 1)
        for path, values in action.items():
            columns["action", *path][now] = values
        columns[REWARD][now] = reward
        columns[TERMINATED][now], columns[TRUNCATED][now] = terminated, truncated
        for key, values in more.items():
            self._column(key, values)[now] = values

        overwritten = columns[TERMINATED][following] | columns[TRUNCATED][following]
        self._finals_dropped += int(np.count_nonzero(overwritten))
        columns[AGE][following] = columns[AGE][now] + 1
        for path, values in observation.items():
            columns["observation", *path][following] = values
        if final is not None:
            ended = np.flatnonzero(terminated | truncated)
            columns[AGE][following.start + ended] = 0
            self._keep_finals(now.start + ended, final)
        self.time += 1

    def latest(self, steps: int) -> TimeStepBatch:
        """The newest steps that are held, up to `steps` for each env, with shape (T, num_envs)."""
        first = max(len(self) - steps * self.num_envs, 0)
        return self.read(np.arange(first, len(self)).reshape(-1, self.num_envs))

    def episodes(self) -> tuple[Array, Array]:
        rows = self._locate(np.arange(len(self)))
        ends = np.flatnonzero(self.columns[TERMINATED][rows] | self.columns[TRUNCATED][rows])
        ages = self.columns[AGE][rows[ends]].astype(np.int64)
        starts = ends - ages * self.num_envs
        return starts[starts >= 0], ages[starts >= 0] + 1

    def state_dict(self) -> dict[str, int]:
        """The counters alone. The rows go through `export`, so that only new ones are written."""
        return {
            "time": self.time,
            "cleared_at": self._cleared_at,
            "finals_added": self._finals_added,
            "finals_dropped": self._finals_dropped,
            "finals_room": self._finals_room(),
        }

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._resize_finals(state["finals_room"])
        self.time, self._cleared_at = state["time"], state["cleared_at"]
        self._finals_added, self._finals_dropped = state["finals_added"], state["finals_dropped"]

    @property
    def oldest_time(self) -> int:
        return max(self.time + 1 - self.span, 0)

    @property
    def step_bytes(self) -> int:
        """Of one step of every env."""
        return self.num_envs * sum(column[:1].nbytes for column in self.columns.values())

    def rows_between(self, start: int, stop: int) -> Array:
        return np.arange(start * self.num_envs, stop * self.num_envs) % self._rows

    def export(self, start: int, stop: int) -> dict[str, Any]:
        """The rows of the times from `start` up to `stop`, which may include the present one."""
        rows = self.rows_between(start, stop)
        ended = self.columns[TERMINATED][rows] | self.columns[TRUNCATED][rows]
        ended[(self.time - start) * self.num_envs :] = False  # the present has no outcome yet
        numbers = self.columns[FINAL][rows[ended]]
        return {
            "start": start,
            "columns": {key: column[rows] for key, column in self.columns.items()},
            "numbers": numbers,
            "finals": {path: pool[numbers % len(pool)] for path, pool in self.finals.items()},
        }

    def restore(self, part: dict[str, Any]) -> None:
        """Takes back what `export` gave: oldest first, after `load_state_dict`."""
        for key, values in part["columns"].items():
            rows = (part["start"] * self.num_envs + np.arange(len(values))) % self._rows
            self._column(key, values)[rows] = values
        held = part["numbers"] >= self._finals_dropped
        for path, pool in self.finals.items():
            pool[part["numbers"][held] % len(pool)] = part["finals"][path][held]

    def _locate(self, indices: Array) -> Array:
        rows: Array = (indices + self.dropped) % self._rows
        return rows

    def _at(self, time: int) -> slice:
        start = time % self.span * self.num_envs
        return slice(start, start + self.num_envs)

    def _column(self, key: tuple[str, ...], like: Array) -> Array:
        if key not in self.columns:
            self.columns[key] = self._allocate((self._rows, *like.shape[1:]), like.dtype)
        return self.columns[key]

    def _finals_room(self) -> int:
        return len(next(iter(self.finals.values())))

    def _keep_finals(self, rows: Array, observations: Leaves) -> None:
        numbers = self._finals_added + np.arange(len(rows))
        if (needed := self._finals_added + len(rows) - self._finals_dropped) > self._finals_room():
            self._resize_finals(needed + needed // 4)
        self.columns[FINAL][rows] = numbers
        for path, pool in self.finals.items():
            pool[numbers % len(pool)] = observations[path]
        self._finals_added += len(rows)

    def _resize_finals(self, room: int) -> None:
        held = np.arange(self._finals_dropped, self._finals_added)
        for path, pool in self.finals.items():
            self.finals[path] = self._allocate((room, *pool.shape[1:]), pool.dtype)
            self.finals[path][held % room] = pool[held % len(pool)]
