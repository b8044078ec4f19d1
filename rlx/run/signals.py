"""Stopping at a safe point when asked to."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rlx.util.progress import notice


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Has `handler` take SIGINT and SIGTERM, which only the main thread can."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class StopRequest:
    def __init__(self) -> None:
        self._number: int | None = None

    def poll(self) -> None:
        if self._number is not None:
            notice(f"Stopping on {signal.Signals(self._number).name}, after a checkpoint.")
            raise Interrupted(self._number)

    def listening(self) -> AbstractContextManager[None]:
        """SIGINT and SIGTERM wait for the next `poll`. A second Ctrl-C does not wait."""
        return handling(self._note)

    def _note(self, number: int, _: object) -> None:
        if self._number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._number = number
