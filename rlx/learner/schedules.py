"""Schedules for the real-valued keys of an algorithm or add-on, with no change to its file.

Its constructor gets a marked float. Wherever that ends up as an attribute, the schedule's value is
put: as a float for Python, and as a tensor within a loss, so that nothing is compiled again.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from rlx.errors import ConfigError
from rlx.util.schedule import Schedule


class Scheduled(float):
    """A schedule's first value, which an algorithm takes for a plain number."""

    key: str
    schedule: Schedule


def scheduled(key: str, schedule: Schedule) -> Scheduled:
    first = Scheduled(schedule.at(0))
    first.key, first.schedule = key, schedule
    return first


class Schedules:
    def __init__(self) -> None:
        self._schedules: dict[str, Schedule] = {}
        self._logged: dict[str, Schedule] = {}
        self._places: list[tuple[dict[str, Any], str, Any]] = []

    def follow(self, owner: nn.Module, keys: Mapping[str, Any], prefix: str = "algo") -> None:
        """`keys` are the values that `owner` has just been made with."""
        marked = {value.key: value for value in keys.values() if isinstance(value, Scheduled)}
        self._schedules |= {key: value.schedule for key, value in marked.items()}
        own = {f"{prefix}.{name}": x for name, x in keys.items() if isinstance(x, Schedule)}
        self._logged |= self._schedules | {key: x for key, x in own.items() if x.is_logged}
        self._places += [
            (vars(module), name, held)
            for module in owner.modules()
            for name, held in vars(module).items()
            if _marks_in(held)
        ]
        kept = {mark.key for *_, held in self._places for mark in _marks_in(held)}
        for key in marked:
            if key not in kept:
                raise ConfigError(
                    f"{key} cannot follow a schedule, since {type(owner).__name__} uses it as it "
                    "is made. Give it a number."
                )
        self.to(torch.device("cpu"))
        self.move_to(0)

    def __bool__(self) -> bool:
        return bool(self._schedules)

    def to(self, device: torch.device) -> None:
        self._tensors = {key: torch.zeros((), device=device) for key in self._schedules}

    def at(self, step: int) -> dict[str, float]:
        return {key: schedule.at(step) for key, schedule in self._logged.items()}

    def move_to(self, step: int) -> None:
        self.values = {key: schedule.at(step) for key, schedule in self._schedules.items()}
        self._put(self.values)

    def sets(self, owner: Any, name: str) -> bool:
        return any(place is vars(owner) and own == name for place, own, _ in self._places)

    @contextmanager
    def as_tensors(self) -> Iterator[None]:
        before = [place[name] for place, name, _ in self._places]  # an update may have set its own
        for key, tensor in self._tensors.items():
            tensor.fill_(self.values[key])
        self._put(self._tensors)
        try:
            yield
        finally:
            for (place, name, _), value in zip(self._places, before, strict=True):
                place[name] = value

    def _put(self, values: Mapping[str, Any]) -> None:
        for place, name, held in self._places:
            place[name] = _with(values, held)


def _marks_in(held: Any) -> list[Scheduled]:
    items = held if type(held) is tuple else [held]
    return [item for item in items if isinstance(item, Scheduled)]


def _with(values: Mapping[str, Any], held: Any) -> Any:
    if type(held) is tuple:
        return tuple(_with(values, item) for item in held)
    return values[held.key] if isinstance(held, Scheduled) else held
