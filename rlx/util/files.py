"""Writing files and folders so that a kill leaves either the old one or the new one."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import platformdirs
from filelock import FileLock, Timeout

from rlx.errors import Busy, CannotWrite, ConfigError, DataError
from rlx.util.progress import notice

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    return Path(os.environ.get("RLX_CACHE_DIR") or platformdirs.user_cache_dir("rlx"))


def require_writable(folder: Path, mend: str) -> None:
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ConfigError(f"{folder} cannot be written. {mend}")


@contextmanager
def writing(path: Path, only: tuple[int, ...] | None = None) -> Iterator[None]:
    """Names `path` in the system's errors, or in those whose number is in `only`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, CannotWrite) or (only and error.errno not in only):
            raise
        reason = os.strerror(error.errno) if error.errno else error
        raise CannotWrite(f"{path} cannot be written: {reason}.") from error


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise DataError(f"{path} does not hold a JSON object.")
    return content


def check_format(content: dict[str, Any], newest: int, path: Path) -> None:
    found = content.get("format")
    if not isinstance(found, int):
        raise DataError(f"{path} has no format number, so rlx did not write it.")
    if found > newest:
        raise DataError(
            f"{path} has format {found}, which is newer than the {newest} that this release of "
            "rlx reads. Upgrade rlx."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system lets go of the lock when its holder dies, so a stale one never blocks."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", timeout=0.2)  # `rlx status` holds it for an instant
        lock.acquire()
    except Timeout:
        raise Busy(f"Another process is running {folder}.") from None
    except OSError as error:
        raise ConfigError(f"The folder {folder} cannot be written: {error}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def build_once(
    folder: Path, mend: str, is_whole: Callable[[Path], bool] = Path.exists
) -> Iterator[Path | None]:
    """Yields a scratch folder that becomes `folder` on success, or None if `folder` is whole.

    Processes that race for one folder take turns, so only the first builds it. `mend` says what
    to do if it cannot be written.
    """
    if is_whole(folder):
        yield None
        return
    require_writable(folder.parent, mend)
    with writing(folder, only=NO_ROOM):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if is_whole(folder):
                yield None
                return
            if folder.exists():
                notice(f"{folder} is damaged, so it is built again.")
                shutil.rmtree(folder)
            scratch = folder.with_name(f".{folder.name}.partial")
            shutil.rmtree(scratch, ignore_errors=True)  # left by a builder that was killed
            scratch.mkdir()
            try:
                yield scratch
                for path in filter(Path.is_file, scratch.rglob("*")):
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)


def checksum(path: Path, size: int | None = None) -> int:
    """CRC-32 of the file, or of its first `size` bytes."""
    total, left = 0, path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(left, 2**20)):
            total, left = zlib.crc32(block, total), left - len(block)
    return total
