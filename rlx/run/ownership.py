"""Knowing the files that this user's rlx wrote, by their hashes in the cache folder.

Such a file may name code to import. A stranger's may not, without `--trust`.
"""

import hashlib
from pathlib import Path

from rlx.files import cache_folder


def claim(content: bytes) -> None:
    mark = _mark(content)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def is_own(content: bytes) -> bool:
    return _mark(content).exists()


def _mark(content: bytes) -> Path:
    return cache_folder() / "own_runs" / hashlib.sha256(content).hexdigest()
