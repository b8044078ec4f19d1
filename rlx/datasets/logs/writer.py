"""Writing imported episodes in Minari's HDF5 layout.

Minari's own writer takes milliseconds for each episode, and each must fit in memory.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np

from rlx.datasets.logs.episodes import Episodes
from rlx.datasets.logs.log import Array, Spool
from rlx.datasets.logs.spaces import Space
from rlx.envs.gym_values import leaves_of
from rlx.util.progress import Progress

BLOCKS_AT_ONCE = 3
WITH_PARENTS = h5py.h5p.create(h5py.h5p.LINK_CREATE)
WITH_PARENTS.set_create_intermediate_group(True)


class Gathered:
    """A spool's `rows`, handed out in order, as a leaf of a space has them."""

    def __init__(self, spool: Spool, rows: Array, leaf: Space) -> None:
        self._spool, self._rows, self._leaf = spool, rows, leaf
        self._ready: Array = np.empty(0)

    def next(self, count: int) -> Iterator[Array]:
        while count:
            if not len(self._ready):
                rows, self._rows = np.split(self._rows, [BLOCKS_AT_ONCE * self._spool.block])
                taken = self._spool.take(rows).astype(self._leaf.dtype, copy=False)
                self._ready = taken.reshape(len(rows), *(self._leaf.shape or ()))
            piece, self._ready = self._ready[:count], self._ready[count:]
            count -= len(piece)
            yield piece


def write_episodes(
    path: Path, parts: Sequence[Episodes], observation: Space, action: Space
) -> None:
    total, number = sum(len(part.lengths) for part in parts), 0
    with (
        h5py.File(path, "w", libver="v110") as file,
        Progress("Writing", total, "episodes") as progress,
    ):
        for part in parts:
            for length, fields in _episodes(part, observation, action):
                group = h5py.h5g.create(file.id, f"episode_{number}".encode())
                for name, value in ((b"id", number), (b"total_steps", length)):
                    scalar = h5py.h5s.create(h5py.h5s.SCALAR)
                    h5py.h5a.create(group, name, h5py.h5t.STD_I64LE, scalar).write(np.array(value))
                for field, pieces in fields.items():
                    _write(group, field, length + field.startswith("observations"), pieces)
                progress.update(number := number + 1)


def _episodes(
    part: Episodes, observation: Space, action: Space
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each one's length, and by name the pieces of each of its arrays."""
    fields, rewards = part.log.fields, part.rewards()
    last_role = "next_observation" if part.last_is_next else "observation"
    observed = {
        _name("observations", observation, path): (
            Gathered(fields["observation", *path], part.observations, leaf),
            Gathered(fields[last_role, *path], part.last, leaf),
        )
        for path, leaf in leaves_of(observation).items()
    }
    acted = {
        _name("actions", action, path): Gathered(fields["action", *path], part.steps, leaf)
        for path, leaf in leaves_of(action).items()
    }
    ends = part.lengths.cumsum().tolist()
    for end, length, terminated in zip(ends, part.lengths.tolist(), part.terminated, strict=True):
        flags = np.zeros((2, length), bool)
        flags[:, -1] = terminated, not terminated
        yield (
            length,
            {
                **{name: chain(a.next(length), b.next(1)) for name, (a, b) in observed.items()},
                **{name: actions.next(length) for name, actions in acted.items()},
                "rewards": [rewards[end - length : end]],
                "terminations": flags[:1],
                "truncations": flags[1:],
            },
        )


def _name(field: str, space: Any, path: Sequence[str]) -> str:
    for key in path:
        is_tuple = isinstance(space, gym.spaces.Tuple)
        field, space = f"{field}/{'_index_' * is_tuple}{key}", space[int(key) if is_tuple else key]
    return field


def _write(group: Any, name: str, rows: int, pieces: Any) -> None:
    """Through h5py's low level, which takes a fifth of the time."""
    dataset, done = None, 0
    for piece in pieces:
        if dataset is None:
            place = h5py.h5s.create_simple((rows, *piece.shape[1:]))
            kind = h5py.h5t.py_create(piece.dtype, logical=True)
            dataset = h5py.h5d.create(group, name.encode(), kind, place, lcpl=WITH_PARENTS)
        place.select_hyperslab((done, *[0] * (piece.ndim - 1)), piece.shape)
        dataset.write(h5py.h5s.create_simple(piece.shape), place, piece, kind)
        done += len(piece)
