"""Refusing what would not fit in this machine's memory, before it is allocated."""

import resource
from pathlib import Path

import psutil

from rlx.errors import ConfigError
from rlx.util.progress import size_text


def free_memory() -> int:
    limits = [int(psutil.virtual_memory().available)]
    container = Path("/sys/fs/cgroup/memory.max")  # which psutil does not see
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text))
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(max(cap - psutil.Process().memory_info().vms, 0))
    return min(limits)


def require_memory(size: int, what: str, mend: str) -> None:
    if size > (free := free_memory()):
        raise ConfigError(
            f"{what} needs {size_text(size)} of memory, but {size_text(free)} is free. {mend}"
        )
