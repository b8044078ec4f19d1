"""Finding a video's frames by their timestamps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from rlx.datasets.logs.log import Array
from rlx.errors import DataError

SEEK_BEYOND = 5.0  # seconds; nearer frames are reached sooner by decoding on


class Video:
    """`tolerance` is how many seconds a frame may lie from the time that is asked for."""

    def __init__(self, path: Path, tolerance: float) -> None:
        self.path, self._tolerance = path, tolerance
        try:
            self._file = av.open(str(path), options={"protocol_whitelist": "file"}, format="mov")
            self._stream = self._file.streams.video[0]
        except (av.FFmpegError, IndexError) as error:
            raise DataError(f"{path} cannot be read as an MP4 video: {error}") from None
        self._stream.thread_type = "AUTO"
        self._frames: Iterator[Any] = self._file.decode(self._stream)
        self._frame: Any = None  # the latest that was decoded

    def at(self, time: float) -> Array | None:
        """The frame as RGB, or None if the video has none at that time."""
        earliest = time - self._tolerance
        try:
            now = 0.0 if self._frame is None else self._frame.time
            if not now - self._tolerance <= time <= now + SEEK_BEYOND:
                self._file.seek(int(max(earliest, 0) * av.time_base))  # to a key frame before it
                self._frames, self._frame = self._file.decode(self._stream), None
            while self._frame is None or self._frame.time < earliest:
                self._frame = next(self._frames)
        except StopIteration:
            return None
        except av.FFmpegError as error:
            raise DataError(f"{self.path} cannot be decoded at {time:.3f} s: {error}") from None
        if self._frame.time > time + self._tolerance:
            return None
        frame: Array = self._frame.to_ndarray(format="rgb24")
        return frame

    def close(self) -> None:
        self._file.close()
