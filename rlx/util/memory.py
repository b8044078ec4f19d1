"""Refusing what would not fit in this machine's memory, before it is allocated."""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from rlx.errors import ConfigError
from rlx.util.cgroups import memory_limits
from rlx.util.progress import size_text


def free_memory() -> int:
    limits = [int(psutil.virtual_memory().available), *memory_limits()]
    held = psutil.Process().memory_info()
    counted = {resource.RLIMIT_AS: held.vms}
    if sys.platform == "linux":  # elsewhere this limit does not count large arrays
        counted[resource.RLIMIT_DATA] = held.data
    for kind, size in counted.items():
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(cap - size, 0))
    return min(limits)


def require_memory(size: int, what: str, mend: str) -> None:
    if size > (free := free_memory()):
        raise ConfigError(
            f"{what} needs {size_text(size)} of memory, but {size_text(free)} is free. {mend}"
        )


@contextmanager
def allocating(size: int, what: str, mend: str) -> Iterator[None]:
    """As `require_memory`, and also for limits that cannot be read, such as strict overcommit."""
    require_memory(size, what, mend)
    try:
        yield
    except MemoryError:
        raise ConfigError(
            f"{what} needs {size_text(size)} of memory, which the system refuses. {mend}"
        ) from None
