"""Camera frames in an import, and `--resize`."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from rlx.datasets.logs.log import Array
from rlx.errors import ConfigError, DataError

CHANNELS, SMALLEST_SIDE, LARGEST_SIDE, FRAMES_AT_ONCE = (1, 3, 4), 8, 4096, 32


class Size(NamedTuple):
    width: int
    height: int


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"(\d+)(?:[xX,](\d+))?", text.strip())
    size = Size(int(match[1]), int(match[2] or match[1])) if match else Size(0, 0)
    if not SMALLEST_SIDE <= min(size) <= max(size) <= LARGEST_SIDE:
        raise ConfigError(
            f"--resize takes a side or WIDTHxHEIGHT, from {SMALLEST_SIDE} to {LARGEST_SIDE} "
            f"pixels, not {text}."
        )
    return size


def is_frame(shape: tuple[int, ...]) -> bool:
    """With its channels last, or first."""
    return len(shape) == 3 and (
        (shape[2] in CHANNELS and min(shape[:2]) >= SMALLEST_SIDE)
        or (shape[0] in CHANNELS and min(shape[1:]) >= SMALLEST_SIDE)
    )


def resized(frame: Array, size: Size | None) -> Array:
    if size is None:
        return frame
    if frame.shape[2] not in CHANNELS:
        return np.moveaxis(resized(np.moveaxis(frame, 0, 2), size), 2, 0)
    small = cv2.resize(np.ascontiguousarray(frame), size, interpolation=cv2.INTER_AREA)
    return small.reshape(size.height, size.width, -1)


class Frames:
    """An array of frames that is resized as it is read.

    With `to_bytes`, floats that hold the whole numbers up to 255 become the bytes that envs give.
    """

    def __init__(self, array: Any, size: Size | None, to_bytes: bool = False) -> None:
        self._array, self._size, first = array, size, np.asarray(array[:1])
        self._to_bytes = to_bytes and _holds_bytes(first) and first.max() > 1
        self.dtype = np.dtype(np.uint8) if self._to_bytes else first.dtype
        self.shape = array.shape[0], *self[:1].shape[1:]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._array.shape[0])
        frames: list[Array] = []
        for first in range(start, stop, FRAMES_AT_ONCE):
            part = np.asarray(self._array[first : min(first + FRAMES_AT_ONCE, stop)])
            if self._to_bytes and not _holds_bytes(part):
                raise DataError(f"The frames from row {first} on are not all whole numbers to 255.")
            frames += [resized(frame, self._size) for frame in part.astype(self.dtype)]
        return np.stack(frames)


def with_frames_resized(array: Any, size: Size | None, to_bytes: bool = False) -> Any:
    """Any other array stays as it is."""
    has_frames = is_frame(array.shape[1:]) and array.shape[0] and array.dtype.kind in "uf"
    return Frames(array, size, to_bytes) if has_frames and (size or to_bytes) else array


def _holds_bytes(values: Array) -> bool:
    return bool((values == values.clip(0, 255).round()).all())
