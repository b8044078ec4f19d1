"""An object in a process of its own, called through a pipe."""

import random
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from rlx.errors import DataError, RunError
from rlx.reproducibility.imports import edited_since_import, import_own, inherit
from rlx.util.processes import cause_of_death, leave_with, start_module

PATIENCE_SECONDS = 3


class Worker:
    def __init__(
        self, name: str, make: Callable[[], Any], imports: Sequence[str], seed: int
    ) -> None:
        self.name = name
        self._pipe, theirs = Pipe()
        self._process = start_module(
            __name__, str(theirs.fileno()), pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL
        )
        theirs.close()
        self._pipe.send((list(imports), edited_since_import(), seed, cloudpickle.dumps(make)))

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._pipe.send((method, arguments))
        except OSError:
            self.receive()  # raises the worker's last words, or that it died

    def receive(self) -> Any:
        try:
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            cause = cause_of_death(self._process.returncode)
            raise RunError(f"The worker of {self.name} {cause}.") from None
        if isinstance(error, DataError):
            raise error
        if error is not None:
            raise RunError(f"The worker of {self.name} raised an error:\n{error}")
        return result

    def waiting_for(self) -> str:
        return f"the worker of {self.name}"

    def close(self) -> None:
        self._pipe.close()
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _serve(pipe: "Connection[Any, Any]") -> None:
    imports, sources, seed, make = pipe.recv()
    inherit(sources)
    random.seed(seed)
    np.random.seed(seed)
    try:
        for module in imports:
            import_own(module)
        served = cloudpickle.loads(make)()
        while request := _next_request(pipe):
            method, arguments = request
            pipe.send((getattr(served, method)(*arguments), None))
    except BrokenPipeError:
        return
    except Exception as error:
        pipe.send((None, error if isinstance(error, DataError) else traceback.format_exc()))
    else:
        served.close()


def _next_request(pipe: "Connection[Any, Any]") -> Any:
    try:
        return pipe.recv()
    except (EOFError, ConnectionResetError):
        return None


if __name__ == "__main__":
    # A scheduler signals every process of a job, and the run needs its envs for a last checkpoint.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    leave_with(int(sys.argv[1]))
    _serve(Connection(int(sys.argv[2])))
