"""Starting the other ranks on this machine, each with a pipe to rank 0. It needs no torch."""

import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from rlx.ranks.place import place_among
from rlx.util.processes import start_module, usable_cores

MODULE = "rlx.api.rank"
SPIN_SECONDS = 0.005  # a core that has gone to sleep takes longer to wake than most waits last


class Line:
    """One end of a pipe between two ranks. For small messages it is far quicker than Gloo."""

    def __init__(self, pipe: "Connection[Any, Any]") -> None:
        self.send, self.close, self._pipe = pipe.send_bytes, pipe.close, pipe
        self._arrivals = select.poll()
        self._arrivals.register(pipe, select.POLLIN)

    def receive(self) -> bytes:
        until = time.monotonic() + SPIN_SECONDS
        while not self._arrivals.poll(0) and time.monotonic() < until:
            os.sched_yield()
        return self._pipe.recv_bytes()


class Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    line: Line


_ahead: list[Started] = []


def other_ranks(processes: int) -> list[Started]:
    """They wait for their jobs."""
    cores = {"OMP_NUM_THREADS": str(max(usable_cores() // processes, 1))}
    return [_ahead.pop() if _ahead else _started(cores) for _ in range(1, processes)]


@contextmanager
def starting_ahead(processes: object) -> Iterator[None]:
    """So that the others import torch while rank 0 does. `other_ranks` then gives these.

    `processes` is as the user wrote it, since checking it takes torch.
    """
    count = processes if isinstance(processes, int) else 1
    if 1 < count <= usable_cores() and not place_among(count).launched:
        _ahead.extend(other_ranks(count))
    try:
        yield
    finally:
        while _ahead:
            (unused := _ahead.pop()).process.kill()
            unused.process.wait()


def _started(variables: dict[str, str]) -> Started:
    own, theirs = Pipe()
    with theirs:
        options: dict[str, Any] = {"pass_fds": [theirs.fileno()], "stdin": subprocess.DEVNULL}
        process = start_module(MODULE, str(theirs.fileno()), variables=variables, **options)
    return Started(process, Line(own))
