"""Knowing the files that this user's rlx wrote, by their hashes in the cache folder.

Such a file may name code to import. A stranger's may not, without `--trust`.
"""

import hashlib
from functools import cache
from pathlib import Path

from rlx.util.files import cache_folder
from rlx.util.progress import notice


def claim(content: bytes) -> None:
    mark = _mark(content)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError:
        _warn(mark.parent)


def is_own(content: bytes) -> bool:
    return _mark(content).exists()


@cache
def _warn(folder: Path) -> None:
    notice(
        f"{folder} cannot be written, so your own runs may need --trust later. "
        "Set RLX_CACHE_DIR to a folder that can."
    )


def _mark(content: bytes) -> Path:
    return cache_folder() / "own_runs" / hashlib.sha256(content).hexdigest()
