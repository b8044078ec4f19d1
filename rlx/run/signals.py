"""Stopping at a safe point when asked to, and saying where a run is stuck if it reaches none."""

import os
import select
import signal
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rlx.util.progress import notice

STOPPING = (signal.SIGINT, signal.SIGTERM)
# A scheduler signals every process of a job, so one request may arrive twice within this time.
ECHO_SECONDS = 1.0
PATIENCE_SECONDS = 3.0  # after a signal
STALL_SECONDS = 60.0  # in one call of an env
PACKAGE = Path(__file__).parents[1]


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class Paused(Interrupted):
    """The run has come as far as it was asked to for now."""


@contextmanager
def handling(
    handler: Callable[[int, object], None], numbers: Sequence[int] = STOPPING
) -> Iterator[None]:
    """Has `handler` take these signals, which only the main thread can."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class StopRequest:
    def __init__(self) -> None:
        self._number: int | None = None
        self._noted_at, self._polls, self._heeded = 0.0, 0, False

    @property
    def polls(self) -> int:
        return self._polls

    def take(self, number: int) -> None:
        """A signal that another process of the run has had."""
        if self._number is None:
            self._note(number, None)

    def poll(self) -> None:
        self._polls += 1
        if self._number is not None:
            self._heeded = True
            notice(f"Stopping on {signal.Signals(self._number).name}, after a checkpoint.")
            raise Interrupted(self._number)

    @contextmanager
    def listening(self, abandon: Callable[[], None]) -> Iterator[None]:
        """SIGINT and SIGTERM wait for the next `poll`. A second signal does not wait.

        If even that cannot free the run, `abandon` is called, and the process exits.
        """
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Python runs no handler while it is stuck in a simulator, but it still writes to this pipe.
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        before = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        watcher = threading.Thread(target=self._watch, args=(reading, abandon), daemon=True)
        watcher.start()
        try:
            with handling(self._note):
                yield
        finally:
            signal.set_wakeup_fd(before)
            os.write(writing, b"\0")
            watcher.join()
            os.close(reading)
            os.close(writing)

    def _note(self, number: int, _: object) -> None:
        if self._number is None:
            self._number, self._noted_at = number, time.monotonic()
            return
        insists = time.monotonic() - self._noted_at > ECHO_SECONDS and not self._heeded
        if insists or self._number == number == signal.SIGINT:
            notice(f"Stopping at once, in {_where()[0]}. The last checkpoint stays.")
            raise Interrupted(number)

    def _watch(self, pipe: int, abandon: Callable[[], None]) -> None:
        polls, since, told = -1, 0.0, False
        signals: list[int] = []
        while True:
            arrived = os.read(pipe, 64) if select.select([pipe], [], [], 0.5)[0] else b""
            if b"\0" in arrived:
                return
            if polls != self._polls:
                polls, since, told, signals = self._polls, time.monotonic(), False, []
            if stopping := [number for number in arrived if number in STOPPING]:
                signals, since, told = signals + stopping, time.monotonic(), False
            waited = time.monotonic() - since
            if told or self._heeded or waited < (PATIENCE_SECONDS if signals else STALL_SECONDS):
                continue
            place, in_env = _where()
            if in_env and len(signals) > 1:
                notice(f"Stopping at once, in {place}. The last checkpoint stays.")
                try:
                    abandon()
                finally:
                    os._exit(128 + signals[-1])
            if told := bool(signals):
                notice(f"The run is busy or stuck in {place}. A second signal ends it at once.")
            elif told := in_env:
                notice(f"The env has not answered for {waited:.0f} seconds. It is in {place}.")


def _where() -> tuple[str, bool]:
    """The main thread's innermost line outside Python's own library, and if it is an env's call."""
    frames = list(traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0]))
    standard, library = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    files = [frame.f_code.co_filename for frame, _ in frames]
    in_env = any(file.startswith(str(PACKAGE / "envs")) for file in files)
    for file, (frame, line) in zip(files, frames, strict=True):
        if file != __file__ and (file.startswith(library) or not file.startswith((standard, "<"))):
            # An object that waits for another process can say which.
            waiting = getattr(type(owner := frame.f_locals.get("self")), "waiting_for", None)
            named = waiting(owner) if waiting else None
            return named or f"{frame.f_code.co_qualname} ({file}, line {line})", in_env
    return "Python", in_env
