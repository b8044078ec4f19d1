"""One episode from Minari's files, as it is stored.

Minari's own readers decode every frame at once, misread long arrow episodes, and may build the env
that the metadata names.
"""

import math
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import h5py
import numpy as np
from minari.dataset.minari_storage import is_image_space

from rlx.envs.gym_values import leaves_of
from rlx.errors import DataError
from rlx.spec import tree
from rlx.spec.tree import Array


class RawEpisode(NamedTuple):
    """A leaf is an array, or a list of JPEG frames."""

    observations: dict[tree.Path, Any]
    actions: dict[tree.Path, Any]
    rewards: Array
    terminations: Array
    truncations: Array
    infos: dict[str, Any]


class Reader(ABC):
    def __init__(
        self, folder: Path, observation: gym.Space[Any], action: gym.Space[Any], format: str
    ) -> None:
        self.folder, self.format = folder, format
        self.spaces = {"observations": leaves_of(observation), "actions": leaves_of(action)}

    @abstractmethod
    def episode(self, number: int, infos: bool) -> RawEpisode: ...

    @abstractmethod
    def rewards(self, number: int) -> Array: ...


class Hdf5Reader(Reader):
    def episode(self, number: int, infos: bool) -> RawEpisode:
        with self._open() as file:
            group = file[f"episode_{number}"]
            observations, actions = (
                {path: self._leaf(group, field, path) for path in leaves}
                for field, leaves in self.spaces.items()
            )
            columns = [group[name][()] for name in ("rewards", "terminations", "truncations")]
            info = self._plain(group["infos"]) if infos and "infos" in group else {}
        return RawEpisode(observations, actions, columns[0], columns[1], columns[2], info)

    def rewards(self, number: int) -> Array:
        with self._open() as file:
            return np.asarray(file[f"episode_{number}/rewards"])

    def _open(self) -> Any:
        # Without a lock, so that read-only and network file systems work.
        return h5py.File(self.folder / "main_data.hdf5", "r", locking=False)

    def _leaf(self, group: Any, field: str, path: tree.Path) -> Any:
        for key in (field, *path):
            name = key if key in group else f"_index_{key}"
            if name not in group:
                raise DataError(f"{tree.leaf_name(field, path)} is missing")
            group = group[name]
        values = self._plain(group)
        # Encoded frames are rows of bytes, ragged or not; raw ones have at least two more axes.
        encoded = is_image_space(self.spaces[field][path]) and values.ndim <= 2
        return list(values) if encoded else values

    def _plain(self, node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return {key: self._plain(child) for key, child in node.items()}
        return np.asarray(node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()])


class ArrowReader(Reader):
    """Arrow and parquet: a table an episode, whose last row holds the final observation alone."""

    def episode(self, number: int, infos: bool) -> RawEpisode:
        table = self._table(number)
        observations, actions = (
            {path: self._leaf(table, field, path) for path in leaves}
            for field, leaves in self.spaces.items()
        )
        rewards, terminations, truncations = (
            self._plain(table[name].combine_chunks())[:-1]
            for name in ("rewards", "terminations", "truncations")
        )
        has_infos = infos and "infos" in table.column_names
        info = self._plain(table["infos"].combine_chunks()) if has_infos else {}
        return RawEpisode(observations, actions, rewards, terminations, truncations, info)

    def rewards(self, number: int) -> Array:
        return np.asarray(self._table(number, ["rewards"])["rewards"])[:-1]

    def _table(self, number: int, columns: list[str] | None = None) -> Any:
        import pyarrow.dataset  # here, since it is slow and hdf5 has no need of it

        ignored = ["_", ".", "metadata.json"]
        files = pyarrow.dataset.dataset(
            self.folder / str(number), format=self.format, ignore_prefixes=ignored
        )
        return files.to_table(columns=columns)

    def _leaf(self, table: Any, field: str, path: tree.Path) -> Any:
        values, space = table[field].combine_chunks(), self.spaces[field][path]
        try:
            for key in path:
                values = values.field(key)
        except (KeyError, AttributeError):
            raise DataError(f"{tree.leaf_name(field, path)} is missing") from None
        if str(values.type) == "binary":
            return values.to_pylist()[: len(table) - (field == "actions")]
        array = self._plain(values[:-1] if field == "actions" else values)
        fits = space.shape is not None and array.size == len(array) * np.prod(space.shape)
        return (
            array.reshape(len(array), *space.shape) if fits and space.shape is not None else array
        )

    def _plain(self, values: Any, metadata: dict[bytes, bytes] | None = None) -> Any:
        if hasattr(values, "field"):
            return {
                field.name: self._plain(values.field(field.name), field.metadata)
                for field in values.type
            }
        if not hasattr(values.type, "list_size"):
            return values.to_numpy(zero_copy_only=False).copy()
        shape = _row_shape((metadata or {}).get(b"shape", b"-1"), values.type.list_size)
        flat = values.flatten().to_numpy(zero_copy_only=False).copy()
        return flat.reshape(len(values), *shape)


def _row_shape(stored: bytes, size: int) -> list[int]:
    """Minari writes b"3,4". Its releases 0.5.0 and 0.5.1 wrote a byte for each axis."""
    if re.fullmatch(rb"-1|[\d,]*", stored):
        shape = [int(number) for number in stored.split(b",") if number]
        if math.prod(shape) in (size, -1):
            return shape
    return list(stored)


READERS: dict[str, type[Reader]] = {
    "hdf5": Hdf5Reader,
    "arrow": ArrowReader,
    "parquet": ArrowReader,
}
