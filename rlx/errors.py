"""Exceptions for bad input and for failed runs."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any


class UserError(ValueError):
    """The user's input is wrong. The command line prints the message and exits with status 2."""


class ConfigError(UserError):
    """A key, option or value is wrong, or parts do not fit together."""


class DataError(UserError):
    """Data does not match its spec, or a stored file cannot be read."""


class Unsuited(ConfigError):
    """Parts do not fit. Each test in `suits` tells which components of its group would."""

    def __init__(self, message: str, **suits: Callable[[Any], object]) -> None:
        super().__init__(message)
        self.suits = suits


class Busy(UserError):
    """Another process holds the folder."""


class RunError(RuntimeError):
    """A run that had started cannot go on. The command line exits with status 1."""


class CannotWrite(RunError, OSError):
    """The disk is full, or a folder is read-only or has gone."""


def mismatch(thing: str, has: str, wanted: str, source: str) -> DataError:
    return DataError(f"{thing} has {has} but must have {wanted} to match {source}")


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choice, or lists them if none is near."""
    known = sorted(choices)
    by_lowercase = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[close[0]]}?"
    if not known:
        return "There is nothing to choose from."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}."


def install_hint(extra: str) -> str:
    return f'In a clone of rlx, run: pip install ".[{extra}]"'
