"""Minari's downloader, in a process of its own: it can wait on a silent server for ever.

Each line on stdout is a sign of life. "DONE TOTAL" gives the bytes of the file under way.
"""

import hashlib
import logging
import shutil
import sys
from pathlib import Path
from typing import IO, Any

import minari
from huggingface_hub import constants, file_download

from rlx.util.processes import leave_with

CHUNK_BYTES = 2**13  # the client's own 10 MB would pass for silence on a slow link


class Reporting:
    """A file that says how far it has come."""

    def __init__(self, file: IO[bytes], total: int) -> None:
        self._file, self._total = file, total

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self._file.flush()
        # In one piece, since several threads report at once.
        print(f"{self._file.tell()} {self._total}\n", end="", flush=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def keep_partial_files(folder: Path) -> None:
    """Hugging Face's client starts a file again after an interruption, and a dataset is one."""
    http_get: Any = file_download.http_get

    def resuming(url: str, target: Any, **options: Any) -> None:
        size = options.get("expected_size")
        if isinstance(target, Reporting) or not size:  # one of its own retries, or a small file
            http_get(url, target, **options)
            return
        # The address names the commit or the content. Its query is a signature that changes.
        partial = folder / hashlib.sha256(f"{url.partition('?')[0]} {size}".encode()).hexdigest()
        with partial.open("a+b") as file:
            if file.tell() > size:
                file.truncate(file.seek(0))
            http_get(url, Reporting(file, size), **options | {"resume_size": file.tell()})
            file.seek(0)
            shutil.copyfileobj(file, target)
        partial.unlink()

    file_download.http_get = resuming  # type: ignore[assignment]


if __name__ == "__main__":
    parent, dataset_id, partial_files = sys.argv[1:]
    leave_with(int(parent))
    print("started", flush=True)
    for name in ("httpx", "httpx2"):  # they log each answer
        logging.getLogger(name).addHandler(logging.StreamHandler(sys.stdout))
        logging.getLogger(name).setLevel(logging.INFO)
    constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES
    keep_partial_files(Path(partial_files))
    minari.download_dataset(dataset_id)
