"""Choosing the reader for a file or folder."""

import csv
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rlx.datasets.logs.arrays import read_hdf5, read_npz
from rlx.datasets.logs.frames import Size
from rlx.datasets.logs.lerobot import read_lerobot
from rlx.datasets.logs.lerobot_layout import INFO
from rlx.datasets.logs.log import Log
from rlx.datasets.logs.roles import Names
from rlx.datasets.logs.tables import read_parquet
from rlx.datasets.logs.text import read_text
from rlx.datasets.logs.zarr_buffer import is_zarr, read_zarr
from rlx.errors import ConfigError, DataError, UserError
from rlx.util.files import NO_ROOM

HDF5 = (".h5", ".hdf5", ".hdf")
PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv", ".tab", ".txt", ".log", ".dat")
UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
    NotImplementedError,
)
Reader = Callable[[Path], list[Log]]  # it takes a folder for its spools


@dataclass(frozen=True)
class Reading:
    """How files are to be read."""

    given: Names
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    size: Size | None = None  # of frames
    mask: str | None = None  # of robomimic's

    def reader(self, path: Path) -> Reader:
        size, text = self.size, partial(read_text, decimal=self.decimal, encoding=self.encoding)
        readers: dict[str, Any] = dict.fromkeys(TEXT, text)
        readers |= dict.fromkeys(PARQUET, partial(read_parquet, decimal=self.decimal))
        readers |= dict.fromkeys(HDF5, partial(read_hdf5, size=size, mask=self.mask))
        readers[".npz"] = partial(read_npz, size=size)
        if self.mask is not None and path.suffix.lower() not in HDF5:
            raise ConfigError(f"--filter names a mask in robomimic's HDF5, which {path} is not.")
        if (path / INFO).is_file():
            read: Any = partial(read_lerobot, size=size)
        elif path.exists() and is_zarr(path):
            read = partial(read_zarr, size=size)
        elif not path.is_file():
            folders = f" A folder must be a Zarr, or a LeRobot dataset with {INFO}."
            raise DataError(f"{path} is not a file.{folders * path.is_dir()}")
        elif (read := readers.get(path.suffix.lower())) is None:
            raise DataError(f"{path} is of no kind that rlx reads: {', '.join(readers)}.")
        return partial(self._read, read, path)

    def _read(self, read: Any, path: Path, folder: Path) -> list[Log]:
        try:
            logs: list[Log] = read(path, self.given, folder)
        except UNREADABLE as error:
            if isinstance(error, UserError) or getattr(error, "errno", None) in NO_ROOM:
                raise
            raise DataError(f"{path} cannot be read: {error}") from None
        shapes = [spool.shape for spool in logs[0].of("observation").values()]
        if self.size and not any(self.size[::-1] in (x[:2], x[-2:]) for x in shapes):
            raise ConfigError(f"--resize finds no frames among the observations of {path}.")
        return logs
