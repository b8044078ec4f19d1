"""The entries of `env.set`: an attribute's path, and its value, draw or schedule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.errors import ConfigError
from rlx.util.config_keys import typed
from rlx.util.schedule import Schedule, is_number, schedule_of

DRAWS = ("uniform", "log_uniform", "choice")
FORMS = (
    "{uniform: [A, B]}, {log_uniform: [A, B]}, {choice: [A, B, C]} or {start: A, end: B, steps: N}"
)


@dataclass(frozen=True)
class Draw:
    kind: str
    values: list[Any]

    def drawn(self, rng: np.random.Generator, whole: bool) -> Any:
        if self.kind == "choice":
            return self.values[rng.integers(len(self.values))]
        low, high = self.values
        if self.kind == "log_uniform":
            return math.exp(rng.uniform(math.log(low), math.log(high)))
        return int(rng.integers(low, high, endpoint=True)) if whole else rng.uniform(low, high)


@dataclass(frozen=True)
class Assignment:
    key: str  # as the config has it, for messages
    path: str
    value: Any  # a Draw, a Schedule, or the value itself

    @property
    def varies(self) -> bool:
        return isinstance(self.value, Draw | Schedule)

    def as_scored(self) -> Any:
        """As a config would give it, with a schedule at its end."""
        if isinstance(self.value, Draw):
            return {self.value.kind: self.value.values}
        return self.value.values[-1] if isinstance(self.value, Schedule) else self.value


def assignments(given: dict[str, Any], key: str) -> dict[str, Assignment]:
    """By path. A path may be written with dots, or as nested keys."""
    return {
        path: Assignment(f"{key}.{path}", path, _parsed(value, f"{key}.{path}"))
        for path, value in _paths(given, "")
    }


def _paths(given: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in given.items():
        if isinstance(value, dict) and value and not _is_rule(value):
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _is_rule(value: dict[str, Any]) -> bool:
    return bool(value.keys() & {*DRAWS, "points"}) or value.keys() >= {"start", "end"}


def _parsed(value: Any, key: str) -> Any:
    if not (isinstance(value, dict) and value):
        return value
    if not value.keys() & set(DRAWS):
        return schedule_of(value, key)
    if len(value) > 1:
        raise ConfigError(
            f"{key}={typed(value)} must be one of {FORMS}. Mappings are merged, so to replace "
            f"one that a file has, put '~{key}' before yours."
        )
    ((kind, values),) = value.items()
    if kind == "choice":
        if not (isinstance(values, list) and values):
            raise ConfigError(f"{key}={typed(value)} needs a list to choose from.")
        return Draw(kind, values)
    least = 0 if kind == "log_uniform" else -math.inf
    match values:
        case [low, high] if is_number(low) and is_number(high) and least < low <= high:
            if not math.isfinite(high - low):
                raise ConfigError(f"{key}={typed(value)} is too wide a range to draw from.")
            return Draw(kind, values)
    above = " above 0" * (kind == "log_uniform")
    raise ConfigError(f"{key}={typed(value)} needs two numbers{above}, the lower one first.")
