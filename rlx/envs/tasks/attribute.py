"""One attribute of an env, found by its path."""

import copy
import math
import operator
import zlib
from collections.abc import Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np

from rlx.envs.inspection import shared_by_instances
from rlx.envs.tasks.assignments import FORMS, Assignment, Draw
from rlx.errors import ConfigError, nearest
from rlx.util.config_keys import typed
from rlx.util.schedule import Schedule, is_number, schedule_of

INDEXED = (Mapping, list, np.ndarray)
UNKNOWN = np.float64("nan")  # whatever is worked out from it shows that


class Attribute:
    """An assignment, bound to one env. Its path is followed anew each time."""

    def __init__(self, env: Any, assignment: Assignment) -> None:
        self._env, self.assignment = env, assignment
        self._own = own = self.get()
        self.shared: tuple[Any, ...] = ()  # its owner and name in what all instances share
        if isinstance(own, Real) and isinstance(assignment.value, list):  # so these are points
            schedule = schedule_of(assignment.value, assignment.key)
            self.assignment = assignment = replace(assignment, value=schedule)
        values = assignment.value.values if assignment.varies else [assignment.value]
        for value in values:
            self.fitted(value)
        self._whole = isinstance(own, Integral) and all(type(value) is int for value in values)

    def get(self) -> Any:
        return held_at(*self._places()[-1])

    def snapshot(self) -> Any:
        """The present value, to compare with later. Box2D's vectors cannot be copied."""
        value: Any = self.get()
        return [*self.get()] if callable(value) else copy.deepcopy(value)

    def plain(self) -> Any:
        """The env's own value, as a config would give it."""
        return self._own.tolist() if isinstance(self._own, np.ndarray | np.generic) else self._own

    def value(self, seed: int, step: float) -> Any:
        """For an episode. Each path has its own stream, so adding one changes no other's draws."""
        value = rule = self.assignment.value
        if isinstance(rule, Schedule):
            value = rule.at(step)
        elif isinstance(rule, Draw):
            rng = np.random.default_rng([seed, zlib.crc32(self.assignment.path.encode())])
            value = rule.drawn(rng, self._whole)
        return round(value) if self._whole else value

    def set(self, value: Any) -> None:
        try:
            self._unshare()
            put_at(*self._places()[-1], self.fitted(value))
        except (AttributeError, TypeError) as error:
            raise ConfigError(
                f"{self.assignment.key} cannot be set: {str(error).splitlines()[0]}"
            ) from None

    def fitted(self, value: Any) -> Any:
        """A copy, of the kind that the attribute holds."""
        own = self._own
        if value is UNKNOWN:
            return value
        if isinstance(own, Integral) and isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(own, np.ndarray):
            with suppress(ValueError, TypeError):
                return np.broadcast_to(value, own.shape).astype(own.dtype, casting="same_kind")
        elif isinstance(own, bool | np.bool_):
            if value in (False, True):
                return bool(value)
        elif isinstance(own, list | tuple):
            if isinstance(value, list):
                return (list if isinstance(own, list) else tuple)(copy.deepcopy(value))
        elif not isinstance(own, Real) or (isinstance(value, Real) and not math.isnan(value)):
            return copy.deepcopy(value)
        raise ConfigError(f"{self.assignment.key} cannot be {typed(value)}: the env has {own!r}.")

    def _unshare(self) -> None:
        """Gives the env a copy of its own of anything on the path that other instances hold too."""
        *leading, last = self._places()
        for place in leading:
            if id(held := held_at(*place)) in shared_by_instances(self._env.__class__):
                self.shared = last
                put_at(*place, copy.deepcopy(held))
                return

    def _places(self) -> list[tuple[Any, Any]]:
        """The owner and name of each part of the path."""
        key, found, places = self.assignment.key, self._env, []
        for part in self.assignment.path.split("."):
            places.append((found, self._name_in(found, part)))
            found = held_at(*places[-1])
            # A config that a stranger wrote must not reach beyond the env.
            is_code = callable(found) and not isinstance(found, Sized)  # Box2D's vectors are both
            if part.startswith("__") or isinstance(found, ModuleType | type) or is_code:
                raise ConfigError(f"{key} names code, not data of the env.")
        return places

    def _name_in(self, owner: Any, part: str) -> Any:
        if not isinstance(owner, INDEXED):
            if hasattr(owner, part):
                return part
            names = [name for name in dir(owner) if not name.startswith("__")]
            names = [name for name in names if not callable(getattr(type(owner), name, None))]
        else:
            keys = owner if isinstance(owner, Mapping) else range(len(owner))
            if part in (by_name := {str(key): key for key in keys}):
                return by_name[part]
            names = list(by_name)
        hint = f"Write a value, or {FORMS}." if is_number(owner) else nearest(part, names)
        raise ConfigError(f"{self.assignment.key}: {type(owner).__name__} has no {part}. {hint}")


def held_at(owner: Any, name: Any) -> Any:
    return owner[name] if isinstance(owner, INDEXED) else getattr(owner, name)


def put_at(owner: Any, name: Any, value: Any) -> None:
    put: Any = operator.setitem if isinstance(owner, INDEXED) else setattr
    put(owner, name, value)
