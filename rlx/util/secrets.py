"""Text from environment variables, which may be a key or a password, and is never written.

A config keeps `${oc.env:NAME}` in its place, and lists the variable under `secrets`.
"""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from rlx.errors import ConfigError
from rlx.util.progress import notice

PLACEHOLDER = re.compile(r"\$\{oc\.env:([^,}\s]+)\}")
SHORTEST_HIDDEN = 4  # in a message; a shorter value would be found in any word

_read: dict[str, str] = {}  # each value that this process has read, and its placeholder


class Secret(str):
    """What a component gets. It remembers how the config has it `written`."""

    written: str


def placeholder(name: str) -> str:
    return f"${{oc.env:{name}}}"


def read(name: str) -> str:
    if name not in os.environ:
        raise ConfigError(f"The config has {placeholder(name)}, but {name} is not set. Export it.")
    value = os.environ[name]
    _read[value] = _read[repr(value)[1:-1]] = placeholder(name)
    return value


def marks(names: Any) -> dict[str, str]:
    """For each variable that is set, four digits. They show a change, and give nothing away."""
    return {name: _mark(os.environ[name]) for name in names if name in os.environ}


def revealed(written: str, recorded: Mapping[str, str]) -> str:
    """`recorded` is the config's `secrets`. No other variable is read."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1]) not in recorded:
            return match[0]
        if _mark(found := read(name)) != recorded[name]:
            notice(f"The variable {name} has another value than the run has on record.", once=True)
        return found

    if (text := PLACEHOLDER.sub(value, written)) == written:
        return written
    secret = Secret(text)
    secret.written = written
    return secret


def as_written(value: Any) -> Any:
    """Part of a config, with the placeholders back in."""
    return with_texts(value, lambda text: text.written if isinstance(text, Secret) else text)


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def holds_secret(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(holds_secret, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Secret)


def hidden(message: str) -> str:
    """An error may quote any value."""
    return replaced(message, {x: name for x, name in _read.items() if len(x) >= SHORTEST_HIDDEN})


def replaced(text: str, placeholders: Mapping[str, str]) -> str:
    """In one pass, so that no placeholder is taken for a value."""
    values = sorted(filter(None, placeholders), key=len, reverse=True)
    pattern = "|".join(map(re.escape, values))
    return re.sub(pattern, lambda match: placeholders[match[0]], text) if values else text


@cache
def _mark(value: str) -> str:
    return hashlib.scrypt(os.fsencode(value), salt=b"rlx", n=2**14, r=8, p=1, dklen=2).hex()
