"""A group of envs in a process of its own. Steps go through shared memory, and calls by a pipe."""

import random
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from select import POLLIN, poll
from typing import Any

import cloudpickle
import numpy as np

from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.vector.board import Board, Layout
from rlx.envs.vector.group import CannotMakeAnother
from rlx.errors import DataError, RunError
from rlx.reproducibility.imports import edited_since_import, frozen, import_own, inherit
from rlx.util.processes import cause_of_death, leave_with, start_module

PATIENCE_SECONDS, POLL_SECONDS = 3, 0.5
SLACK = 10  # a call may take so many times as long as the longest before it


class Worker:
    """`group` holds a `Group`'s class and arguments, but for its board, which is in `file`."""

    def __init__(
        self,
        board: Board,
        file: int,
        first: int,
        group: tuple[Any, ...],
        imports: Sequence[str],
        seed: int,
    ) -> None:
        self._board, self._first = board, first
        board.busy[self._first] = self._first
        self._pipe, theirs = Pipe()
        descriptors = theirs.fileno(), file
        self._process = start_module(
            __name__, *map(str, descriptors), pass_fds=descriptors, stdin=subprocess.DEVNULL
        )
        theirs.close()
        self._answers = poll()
        self._answers.register(self._pipe, POLLIN)
        self._longest, self._has_stepped = 0.0, False
        self._setup = (
            list(imports),
            (edited_since_import(), frozen()),
            seed,
            board.layout,
            cloudpickle.dumps(group),
        )

    def set_up(self) -> None:
        """Apart from `__init__`, since a long message waits until the process has started."""
        self.send("set up", *self._setup)

    def send(self, method: str, *arguments: Any) -> None:
        self._method = method
        try:
            self._pipe.send((method, arguments))
        except OSError:
            self.receive(None)  # raises the worker's last words, or that it died

    def receive(self, timeout: float | None) -> Any:
        self._wait(timeout)
        try:
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            cause = cause_of_death(self._process.returncode)
            raise RunError(f"The worker of {self._env()} {cause}.") from None
        if isinstance(error, Exception):
            raise error
        if error is not None:
            raise RunError(f"The worker of {self._env()} raised an error:\n{error}")
        return result

    def waiting_for(self) -> str:
        return f"the worker of {self._env()}"

    def hang_up(self) -> None:
        self._pipe.close()

    def close(self, patience: float = PATIENCE_SECONDS) -> None:
        self.hang_up()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _env(self) -> str:
        return f"env {self._board.busy[self._first]}"

    def _place(self) -> tuple[int, int]:
        env = self._board.busy[self._first]
        return env, self._board.replayed[env]

    def _wait(self, timeout: float | None) -> None:
        """The time counts for each env, and for each step that it replays.

        Making, restoring and a first step get more of it.
        """
        routine = self._method == "step" and self._has_stepped
        self._has_stepped |= self._method == "step"
        place, waited = self._place(), 0.0
        while not self._answers.poll(1000 * POLL_SECONDS):
            waited += POLL_SECONDS  # not by the clock, which runs on while a job is suspended
            if self._place() != place:
                self._longest = max(self._longest, waited * routine)
                place, waited = self._place(), 0.0
            elif timeout and waited > max(
                timeout * (1 if routine else SLACK), SLACK * self._longest
            ):
                self.close(patience=0)
                raise RunError(
                    f"The worker of {self._env()} has hung: it gave no answer for {waited:.0f} "
                    "seconds. If the env is only slow, resume with a higher env.timeout."
                )
        self._longest = max(self._longest, waited * routine)


def _group(
    file: int, imports: list[str], sources: Any, seed: int, layout: Layout, group: bytes
) -> Any:
    inherit(*sources)
    random.seed(seed)
    np.random.seed(seed)
    for module in imports:
        import_own(module)
    kind, *arguments = cloudpickle.loads(group)
    made = kind(Board(*layout, file), *arguments)
    made.watch_global_generators()
    return made


def _serve(pipe: "Connection[Any, Any]", file: int) -> None:
    group = None
    try:
        while request := _next_request(pipe):
            method, arguments = request
            try:
                if group is None:
                    group, answer = _group(file, *arguments), (None, None)
                else:
                    answer = getattr(group, method)(*arguments), None
            except Exception as error:
                known = isinstance(error, DataError | CannotMakeAnother | ForbiddenAction)
                pipe.send((None, error if known else traceback.format_exc()))
                return
            pipe.send(answer)
    except BrokenPipeError:
        return
    finally:
        if group is not None:
            group.close()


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
    _serve(Connection(int(sys.argv[2])), int(sys.argv[3]))
