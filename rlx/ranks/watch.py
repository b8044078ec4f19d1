"""Noticing that a rank has died or hangs, and naming it.

Each rank posts its pulse to the group's store. Rank 0 reads all pulses, and the others read its.
The first to find a fault posts a verdict, on which every rank ends.
"""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from rlx.errors import RunError
from rlx.ranks.place import Place
from rlx.util.processes import cause_of_death

LOOK_SECONDS = 0.5
SILENT_LOOKS = 10  # after which a rank counts as dead, once a connection has broken
GRACE_SECONDS = 3.0  # for a rank to end in order
CLOSING_SECONDS = 60.0  # for one to close its envs and exit, if nothing has gone wrong
NO_VERDICT, BEFORE_TRACEBACK = "", "\0"
Store = Any  # `torch.distributed.Store`, which torch's types do not export


class RankLost(RunError):
    """Another process of the run has failed, died or hung."""

    def __init__(self, verdict: str) -> None:
        message, _, traceback = verdict.partition(BEFORE_TRACEBACK)
        super().__init__(message)
        self.add_note(traceback)


class Pulse(NamedTuple):
    beats: int = 0
    progress: int = 0
    meetings: int = 0  # the calls with other ranks that it has entered
    waiting: bool = False  # in one
    cut_off: bool = False  # one of them has failed


class Watch:
    """If the main thread has not left soon after a verdict, `abandon` gets it before the exit."""

    def __init__(
        self,
        store: Store,
        place: Place,
        timeout: float,
        abandon: Callable[[RankLost], None],
    ) -> None:
        self._store, self._rank, self._timeout = store, place.rank, timeout
        self._abandon = abandon
        self.progress: Callable[[], int] = lambda: 0  # it grows while this rank works alone
        self.started: list[subprocess.Popen[bytes]] = []  # by rank 0: ranks 1, 2 and so on
        watched = range(place.size) if place.rank == 0 else [0]
        self._pulses, self._silent = dict.fromkeys(watched, Pulse()), dict.fromkeys(watched, 0)
        self.meetings, self.waiting, self.verdict = 0, False, NO_VERDICT
        self._beats = self._stalled = 0
        self._cut_off = False
        self._over, self._decided = threading.Event(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        (thread := threading.Thread(target=self._watch, daemon=True)).start()
        try:
            yield
        finally:
            self.stop()
            thread.join(GRACE_SECONDS)
            self._end_started(GRACE_SECONDS if self.verdict else CLOSING_SECONDS)

    def stop(self) -> None:
        self._over.set()

    def blame(self, message: str, traceback: str = "") -> None:
        """The first verdict stands."""
        verdict = message + BEFORE_TRACEBACK + traceback
        with suppress(RuntimeError):  # the store has gone
            verdict = self._store.compare_set("verdict", NO_VERDICT, verdict).decode()
        self._decide(verdict)

    def require_all(self) -> None:
        if self.verdict:
            raise RankLost(self.verdict)

    def explained(self, error: Exception) -> RankLost:
        """For a call with other ranks that has failed. It waits for the verdict."""
        self._cut_off = True
        if not self._decided.wait(3 * SILENT_LOOKS * LOOK_SECONDS):
            self.blame(f"Rank {self._rank} has lost its connection to the others: {error}")
        return RankLost(self.verdict)

    def _decide(self, verdict: str) -> None:
        self.verdict = self.verdict or verdict
        self._decided.set()

    def _watch(self) -> None:
        while not self.verdict and not self._over.wait(LOOK_SECONDS):
            try:
                self._look()
            except RuntimeError:
                self._decide("Rank 0 has died, or its machine cannot be reached.")
        if self._over.wait(GRACE_SECONDS):
            return
        self._end_started(patience=0)  # which frees a main thread that waits for one of them
        if not self._over.wait(GRACE_SECONDS):
            try:
                self._abandon(RankLost(self.verdict))
            finally:
                os._exit(1)

    def _end_started(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        for process in self.started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever its envs have started
            process.wait()

    def _look(self) -> None:
        self._beats += 1
        own = Pulse(self._beats, self.progress(), self.meetings, self.waiting, self._cut_off)
        self._store.set(f"pulse {self._rank}", json.dumps(own))
        if self._store.check(["verdict"]):
            self._decide(self._store.get("verdict").decode())
            return
        # Looks are counted, since the clock runs on while a job is suspended.
        self._stalled += 1
        for rank, before in self._pulses.items():
            if self._store.check([key := f"pulse {rank}"]):
                self._pulses[rank] = Pulse(*json.loads(self._store.get(key)))
            now = self._pulses[rank]
            self._silent[rank] = self._silent[rank] + 1 if now == before else 0
            if (now.progress, now.meetings) != (before.progress, before.meetings):
                self._stalled = 0
        if (fault := self._fault()) and not self._over.is_set():
            self.blame(fault)

    def _fault(self) -> str | None:
        for rank, process in enumerate(self.started, 1):
            if status := process.poll():
                return f"Rank {rank} {cause_of_death(status)}."
        silent = [rank for rank, looks in self._silent.items() if looks >= SILENT_LOOKS]
        if silent and (self._cut_off or any(each.cut_off for each in self._pulses.values())):
            return f"{_named(silent)} died, or cannot be reached."
        if self._stalled * LOOK_SECONDS < self._timeout or (self._rank and not silent):
            return None
        mend = "If that is normal here, raise device.timeout."
        if absent := [rank for rank, pulse in self._pulses.items() if not pulse.beats]:
            return f"{_named(absent)} did not join within {self._timeout:g} seconds. {mend}"
        if silent:
            return f"{_named(silent)} gave no sign of life for {self._timeout:g} seconds. {mend}"
        busy = {rank: each.meetings for rank, each in self._pulses.items() if not each.waiting}
        if last := [rank for rank, meetings in busy.items() if meetings == min(busy.values())]:
            return f"{_named(last)} hung for {self._timeout:g} seconds. {mend}"
        return "All ranks wait for each other. Each must call its learners equally often."


def _named(ranks: list[int]) -> str:
    return f"Rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"
