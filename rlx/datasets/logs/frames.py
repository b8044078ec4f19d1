"""Camera frames in an import, and `--resize`."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from rlx.datasets.logs.log import Array
from rlx.errors import ConfigError, DataError

CHANNELS, SMALLEST_SIDE, LARGEST_SIDE, FRAMES_AT_ONCE = (1, 3, 4), 8, 4096, 32
SMALLEST_PLANE, FRAMES_LOOKED_AT = 32, 16
RESIZABLE = "uint8", "uint16", "int16", "float16", "float32", "float64"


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
    """With its channels last, or first. Without channels, only a large plane is taken for one."""
    if len(shape) == 2:
        return min(shape) >= SMALLEST_PLANE
    return len(shape) == 3 and (
        (shape[2] in CHANNELS and min(shape[:2]) >= SMALLEST_SIDE)
        or (shape[0] in CHANNELS and min(shape[1:]) >= SMALLEST_SIDE)
    )


def resized(frame: Array, size: Size | None) -> Array:
    if size is None:
        return frame
    if frame.dtype == np.float16:  # which OpenCV cannot resize
        frame = frame.astype(np.float32)
    if frame.ndim == 3 and frame.shape[2] not in CHANNELS:
        return np.moveaxis(resized(np.moveaxis(frame, 0, 2), size), 2, 0)
    small = cv2.resize(np.ascontiguousarray(frame), size, interpolation=cv2.INTER_AREA)
    return small.reshape(size.height, size.width, *frame.shape[2:])


class Frames:
    """An array of frames that is resized as it is read.

    With `to_bytes`, floats that hold the whole numbers up to 255 become the bytes that envs give.
    """

    def __init__(self, array: Any, size: Size | None, to_bytes: bool = False) -> None:
        self._array, self._size, self._to_bytes = array, size, False
        if to_bytes and array.dtype.kind == "f":
            rows = np.linspace(0, array.shape[0] - 1, FRAMES_LOOKED_AT).astype(int).tolist()
            some = np.stack([array[row] for row in rows])
            self._to_bytes = _holds_bytes(some) and some.max() > 1
        self.dtype = np.dtype(np.uint8 if self._to_bytes else array.dtype)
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
    if not ((size or to_bytes) and is_frame(array.shape[1:]) and array.shape[0]):
        return array
    return Frames(array, size, to_bytes) if array.dtype in RESIZABLE else array


def _holds_bytes(values: Array) -> bool:
    return bool((values == values.clip(0, 255).round()).all())
