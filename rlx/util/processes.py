"""Python processes that end with their parent, and the cores that there are for them."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import psutil

from rlx.util.cgroups import core_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """This process's share. joblib, Ray and Slurm state it in the environment."""
    limits = [psutil.cpu_count(logical=False) or 1, *core_limits()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    shares = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    return max(min(limits + [int(share) for share in shares if share.isdecimal()]), 1)


@contextmanager
def with_variables(variables: dict[str, str]) -> Iterator[None]:
    """Sets them in the environment, for a while."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def start_module(
    module: str, *arguments: str, variables: dict[str, str] | None = None, **options: Any
) -> "subprocess.Popen[bytes]":
    """The module gets this process's id as its first argument, to pass to `leave_with`.

    A plain subprocess, unlike multiprocessing's, starts from a notebook, from a script without a
    main guard and from a joblib worker alike.
    """
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid()), *arguments],
        env=os.environ | path | (variables or {}),
        start_new_session=True,  # so that Ctrl-C reaches the parent alone, which stops it in order
        **options,
    )


def shared_out(
    function: Callable[[Item], Result], items: Sequence[Item], least: int
) -> list[Result]:
    """`map` on all cores, with `least` items or more for each. It forks, so it is not for torch."""
    # On macOS a forked process may crash in the system's libraries.
    if (workers := min(usable_cores(), len(items) // least)) < 2 or sys.platform != "linux":
        return [function(item) for item in items]
    forking = multiprocessing.get_context("fork")  # a new process would import everything again
    with ProcessPoolExecutor(workers, forking, _serve, (os.getpid(),)) as pool:
        return list(pool.map(function, items, chunksize=least))


def _serve(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers in order
    leave_with(parent)


@cache
def leave_with(parent: int, last_words: str = "") -> None:
    """Ends this process when its parent has gone, whatever it is stuck in."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        with suppress(OSError):
            os.write(2, last_words.encode())
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def cause_of_death(status: int) -> str:
    return f"died of signal {-status}" if status < 0 else f"died with exit status {status}"
