"""Reading named arrays: from HDF5, from `.npz`, or from Python."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rlx.datasets.logs.frames import Size, with_frames_resized
from rlx.datasets.logs.groups import episode_groups, in_natural_order
from rlx.datasets.logs.log import BLOCK_BYTES, Array, Log, Spool
from rlx.datasets.logs.roles import Names, marks_of, resolved
from rlx.errors import ConfigError, DataError, nearest


class ZippedArray:
    """An array of an `.npz` file, to be read in slices, where NumPy would load all of it."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._file, formats = archive.open(member), np.lib.format
        first = formats.read_magic(self._file) == (1, 0)
        read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read(self._file)
        self._start = self._file.tell()
        self._whole: Any = None  # an array that is stored by column cannot be read by row

    def __getitem__(self, rows: slice) -> Any:
        if self._by_column:
            if self._whole is None:
                self._whole = (
                    np.frombuffer(self._file.read(), self.dtype).reshape(self.shape[::-1]).T
                )
            return self._whole[rows]
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._start + start * row_bytes)
        content = self._file.read((stop - start) * row_bytes)
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


def read_npz(path: Path, given: Names, folder: Path, size: Size | None) -> list[Log]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name.removesuffix(".npy"): ZippedArray(archive, name) for name in members}
        return _read_file(str(path), list(arrays), arrays.__getitem__, given, folder, size)


def read_hdf5(
    path: Path, given: Names, folder: Path, size: Size | None, mask: str | None
) -> list[Log]:
    """`mask` names one of robomimic's lists of demonstrations."""
    with h5py.File(path, "r", locking=False) as file:
        if "episode_0" in file and path.with_name("metadata.json").is_file():
            raise DataError(f"{path} is part of a Minari dataset. Give its folder as dataset.id.")
        names: list[str] = []
        file.visititems(lambda name, x: names.append(name) if isinstance(x, h5py.Dataset) else None)
        names = in_natural_order(names if mask is None else _masked(file, names, mask))
        if {"observations/qpos", "action"} <= set(names):  # ALOHA's, with a file an episode
            arrays = {name: with_frames_resized(file[name], size) for name in names}
            log = read_arrays(str(path), arrays, given, folder, needs_reward=False)
            log.is_episode = log.is_demonstration = log.names.keys().isdisjoint(
                [("reward",), ("episode",)]
            )
            return [log]
        logs = _read_file(str(path), names, file.__getitem__, given, folder, size)
        is_robomimic = "data" in file and "env_args" in file["data"].attrs
    for log in logs:
        log.is_demonstration |= is_robomimic
    return logs


def _masked(file: Any, names: list[str], mask: str) -> list[str]:
    masks = [name.removeprefix("mask/") for name in names if name.startswith("mask/")]
    if mask not in masks:
        hint = nearest(mask, masks) if masks else "It has none."
        raise ConfigError(f"--filter {mask} is not a mask of {file.filename}. {hint}")
    demos = {f"data/{demo}" for demo in file["mask"][mask][()].astype(str)}
    if (lacking := sorted(demo for demo in demos if demo not in file)) or not demos:
        what = f"names {lacking[0]}, which the file lacks" if demos else "is empty"
        raise DataError(f"In {file.filename}, mask/{mask} {what}.")
    return [name for name in names if "/".join(name.split("/")[:2]) in demos]


def _read_file(
    source: str,
    names: list[str],
    stored: Callable[[str], Any],
    given: Names,
    folder: Path,
    size: Size | None,
) -> list[Log]:
    """One log, or one for each group, whose arrays are open only while it is read."""

    def array(name: str) -> Any:
        return with_frames_resized(stored(name), size)

    if (groups := episode_groups(names, given)) is None:
        return [read_arrays(source, {name: array(name) for name in names}, given, folder)]
    logs = []
    for group, members in groups.members.items():
        arrays = {name: array(f"{group}/{name}") for name in members}
        logs.append(log := read_arrays(f"{source}:{group}", arrays, groups.given, folder, False))
        log.is_episode = len(groups.members) > 1 and log.ids is None and log.boundaries is None
        log.is_demonstration = log.is_episode and not log.of("reward")
    return logs


def read_arrays(
    source: str, arrays: Mapping[str, Any], given: Names, folder: Path, needs_reward: bool = True
) -> Log:
    names = resolved(given, list(arrays), source, needs_reward)
    used = [name for each in names.values() for name in each]
    for name in used:
        is_id = name in names.get(("episode",), ()) and not arrays[name].dtype.hasobject
        if not arrays[name].shape or not arrays[name].shape[0]:
            raise DataError(f"In {source}, {name} has no rows.")
        if arrays[name].dtype.kind not in "biuf" and not (is_id or _holds_text(arrays[name])):
            raise DataError(
                f"In {source}, {name} holds {arrays[name].dtype}s, not numbers. Nothing is "
                "unpickled: save plain arrays, with all episodes end to end."
            )
    log = Log(source, names, {}, lambda row: f"row {row}", [n for n in arrays if n not in used])
    # Rewards with a second axis are a table of episodes by steps, and then so is the rest.
    shape: Any = arrays[names["reward",][0]].shape if ("reward",) in names else (0,)
    by_episode = len(shape) > 1 and shape[1] > 1
    for field, own in names.items():
        if field != ("episode",):
            for rows in _blocks(source, {name: arrays[name] for name in own}, by_episode):
                log.fields.setdefault(field, Spool(folder, own, rows)).append(rows)
    if by_episode:
        for name in names.get(("episode",), ()):
            if marks_of(name) != "length" or (np.ravel(arrays[name][:]) != shape[1]).any():
                raise DataError(
                    f"In {source}, each row of {shape[1]} steps is an episode, which {name} "
                    "contradicts. Save the episodes end to end, without padding."
                )
        log.boundaries = np.arange(shape[0]) * shape[1]
    elif own := names.get(("episode",), []):
        read_episodes(log, own[0], np.stack([np.ravel(arrays[name][:]) for name in own], 1))
    return log


def _holds_text(array: Any) -> bool:
    return isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype) is not None


def _blocks(source: str, arrays: dict[str, Any], by_episode: bool) -> Iterator[Array]:
    if len(lengths := {array.shape[0] for array in arrays.values()}) > 1:
        raise DataError(f"In {source}, {' and '.join(arrays)} differ in their number of rows.")
    row_bytes = 8 * sum(math.prod(array.shape[1:]) for array in arrays.values())
    size = max(BLOCK_BYTES // max(row_bytes, 1), 1)
    for start in range(0, lengths.pop(), size):
        parts = [np.asarray(array[start : start + size]) for array in arrays.values()]
        if any(part.dtype.kind not in "biuf" for part in parts):
            raise DataError(f"In {source}, {' or '.join(arrays)} holds text, not numbers.")
        if by_episode:
            parts = [part.reshape(-1, *part.shape[2:]) for part in parts]
        yield parts[0] if len(parts) == 1 else np.hstack([x.reshape(len(x), -1) for x in parts])


def read_episodes(log: Log, name: str, columns: Array) -> None:
    """An id for each step, a flag at each first or last step, lengths, or boundaries."""
    steps, values = len(next(iter(log.of("action").values()))), columns[:, 0]
    if values.dtype.kind == "f" and not np.isfinite(columns).all():
        row = np.flatnonzero(~np.isfinite(columns).all(1))[0]
        raise DataError(f"In {log.source}, row {row}: {name} is not a finite number.")
    marks = marks_of(name)
    is_flag = values.dtype == bool or (marks and np.isin(values, (0, 1)).all())
    if len(values) == steps and is_flag and marks != "length":
        is_first = marks == "start" or (marks is None and values[0])
        log.boundaries = np.flatnonzero(values) + (not is_first)
    elif len(values) == steps and not marks:
        plain = columns.astype(str) if columns.dtype.hasobject else columns
        unique = np.unique(plain, return_inverse=True, axis=0 if plain.shape[1] > 1 else None)
        log.ids = unique[1].reshape(-1)
    elif (
        values.dtype.kind not in "iuf"
        or (values % 1).any()
        or not 0 <= values.min() <= values.max() <= steps
    ):
        raise DataError(
            f"In {log.source}, {name} has neither an id for each of the {steps} steps, nor "
            "boundaries between them."
        )
    elif values.sum() == steps and (marks == "length" or (np.diff(values.astype(int)) <= 0).any()):
        log.boundaries = values.astype(np.int64).cumsum()
    elif (np.diff(values.astype(int)) <= 0).any() or marks == "length":
        raise DataError(f"In {log.source}, {name} neither rises nor adds up to the {steps} steps.")
    elif values[-1] == steps - 1 and marks == "end":  # each episode's last step
        log.boundaries = values.astype(np.int64) + 1
    else:
        log.boundaries = values.astype(np.int64)
