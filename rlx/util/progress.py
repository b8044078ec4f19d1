"""Progress on stderr: a bar on a terminal, plain lines anywhere else."""

import contextlib
import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Self

import rich.progress
from rich.console import Console

log = logging.getLogger("rlx")
log.setLevel(logging.INFO)
log.propagate = False

BAR_SECONDS = 0.2
LINE_SECONDS = 10.0

_prefix, _muted = ContextVar("prefix", default=""), ContextVar("muted", default=False)
_kept: ContextVar[list[str] | None] = ContextVar("kept", default=None)
_said: set[str] = set()


def notice(message: str, once: bool = False) -> None:
    """Tells the user one thing, on stderr and in the log of the run under way.

    With `once`, it is not said again until the next run.
    """
    if once:
        if message in _said:
            return
        _said.add(message)
    log.info(message)
    if (kept := _kept.get()) is not None:
        kept.append(message)
    if not _muted.get():
        _say(message)


def prefix_lines(prefix: str) -> None:
    """For a process that shares stderr with others: it names itself, and draws no bars."""
    _prefix.set(prefix)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    before = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(before)


@contextlib.contextmanager
def keeping_notices() -> Iterator[list[str]]:
    """For the log of a run that has no folder yet."""
    _said.clear()
    before = _kept.set(kept := list[str]())
    try:
        yield kept
    finally:
        _kept.reset(before)


@contextlib.contextmanager
def warnings_as_notices(category: type[Warning]) -> Iterator[None]:
    show: Any = warnings.showwarning

    def told(*details: Any, **more: Any) -> None:
        if isinstance(details[0], category):
            notice(f"Warning: {details[0]}. This is said once.")
        else:
            show(*details, **more)

    with warnings.catch_warnings(action="always", category=category):
        warnings.showwarning = told
        yield


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _say(line: str) -> None:
    with contextlib.suppress(OSError):  # nobody listening is no reason to stop a run
        print(f"{_prefix.get()}{line}\n", end="", file=sys.stderr, flush=True)


class Progress:
    """Shows how far a job has come, its rate and the time left."""

    def __init__(self, label: str, total: int, unit: str, done: int = 0) -> None:
        self.note = ""
        self._label, self._total, self._unit = label, total, unit
        self._done = self._first = done
        self._started = self._shown = time.monotonic()
        self._bar: rich.progress.Progress | None = None
        if sys.stderr.isatty() and not _prefix.get():
            self._bar = rich.progress.Progress(
                rich.progress.TextColumn("{task.description}", markup=False),
                rich.progress.BarColumn(bar_width=20),
                rich.progress.TextColumn("{task.fields[status]}", markup=False),
                console=Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(label, total=total, completed=done, status="")

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self._show()
        if self._bar is not None:
            self._bar.stop()

    def update(self, done: int) -> None:
        self._done = done
        if time.monotonic() - self._shown > (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        rate = (self._done - self._first) / max(self._shown - self._started, 1e-6)
        parts = [f"{self._done:,}/{self._total:,} {self._unit}"]
        if rate:
            left = timedelta(seconds=round(max(self._total - self._done, 0) / rate))
            parts += [f"{rate:,.{0 if rate >= 100 else 1}f}/s", f"{left} left"]
        status = ", ".join([*parts, self.note] if self.note else parts)
        if self._bar is None:
            _say(f"{self._label}: {status}")
        else:
            self._bar.update(self._task, completed=self._done, status=status, refresh=True)
