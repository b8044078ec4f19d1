"""Leaving nothing half written when a command is refused or the disk is full."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from errno import EDQUOT, ENOSPC
from pathlib import Path

from rlx.errors import CannotWrite
from rlx.store.code import next_code
from rlx.sweep.folder import DATABASE, PARTIAL_DATABASE


def no_space() -> OSError:
    """For a job that has met a full disk, and could only say so by its exit status."""
    return OSError(ENOSPC, os.strerror(ENOSPC))


def is_full_disk(error: BaseException | None) -> bool:
    """Whatever library has wrapped the system's error."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
        return True
    return error is not None and is_full_disk(error.__cause__ or error.__context__)


@contextmanager
def removed_on_error(paths: Iterable[Path]) -> Iterator[None]:
    """Of these files and folders, those that do not exist yet, and the parents made for them."""
    new = [path for path in paths if not path.exists()]
    parents = {parent for path in new for parent in path.parents if not parent.exists()}
    try:
        yield
    except BaseException:
        for path in new:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # another sweep may have begun in it
                parent.rmdir()
        raise


@contextmanager
def undone_on_error(sweep: Path) -> Iterator[None]:
    """A command that fails leaves no new snapshot, nor the folder of a sweep that it began."""
    made = "code", "code_2", next_code(sweep).name, DATABASE, PARTIAL_DATABASE
    try:
        with removed_on_error(sweep / name for name in made):
            yield
    except Exception as error:
        if is_full_disk(error):
            raise CannotWrite(f"{sweep} cannot be written: No space left on device.") from None
        raise
