"""Stopping at a safe point when asked to."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rlx.progress import notice


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class StopRequest:
    def __init__(self) -> None:
        self._number: int | None = None

    def poll(self) -> None:
        if self._number is not None:
            notice(f"Stopping on {signal.Signals(self._number).name}, after a checkpoint.")
            raise Interrupted(self._number)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """SIGINT and SIGTERM wait for the next `poll`. A second Ctrl-C does not wait."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        if self._number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._number = number
