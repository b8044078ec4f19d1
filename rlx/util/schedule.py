"""A number that follows the run's steps, as a config gives one."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from rlx.errors import ConfigError
from rlx.ranges import Fraction, NonNegative, Positive
from rlx.util.config_keys import typed

FORMS = "{start: A, end: B, steps: N}, or points such as [[0, A], [5000, B], [9000, C]]"


@dataclass(frozen=True)
class Schedule:
    """Straight lines between points (step, value). Before the first and after the last it holds."""

    points: tuple[tuple[float, float], ...]
    is_logged: bool = True

    @property
    def values(self) -> list[float]:
        return [value for _, value in self.points]

    def at(self, step: float) -> float:
        for (first, start), (last, end) in pairwise(self.points):
            if step < last:
                return start + (end - start) * max(step - first, 0) / (last - first)
        return float(self.points[-1][1])


class Ends(NamedTuple):
    """For a parameter that takes a `Schedule`, and so stands for three keys.

    KEY is a schedule, or the start of a line that reaches KEY_final after so many `steps`.
    """

    start: Any
    final: Any
    steps: str


Annealed = Annotated[Schedule, Ends(Positive, NonNegative | None, "schedule_steps")]
Epsilon = Annotated[Schedule, Ends(Fraction, Fraction, "epsilon_steps")]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def schedule_of(given: Any, key: str) -> Schedule:
    match given:
        case {"start": start, "end": end, "steps": steps, **rest} if not rest:
            points: Any = [[0, start], [steps, end]]
        case {"points": points, **rest} if not rest:
            pass
        case _:
            points = given
    if not (isinstance(points, list) and points and all(map(_is_point, points))):
        raise ConfigError(f"{key}={typed(given)} is not a schedule. Write {FORMS}.")
    if points[0][0] < 0 or any(one[0] >= other[0] for one, other in pairwise(points)):
        raise ConfigError(f"In {key}={typed(given)}, the steps must rise, from 0 or later.")
    return Schedule(tuple(map(tuple, points)))


def _is_point(point: Any) -> bool:
    return isinstance(point, list) and len(point) == 2 and all(map(is_number, point))


def linear_schedule(start: float, end: float | None, steps: int, step: int) -> float:
    """From `start` to `end` over `steps`, then `end` for good. Without an end it stays put."""
    return start if end is None else start + (end - start) * min(step / max(steps, 1), 1.0)


def rate_ends_at(keys: dict[str, Any]) -> float:
    """The step from which the learning rate stays 0, by an algorithm's keys."""
    if isinstance(keys.get("lr"), dict | list):
        step, value = schedule_of(keys["lr"], "algo.lr").points[-1]
        return step if value == 0 else math.inf
    # A schedule without an `lr_final`, as IQL's is, ends at zero.
    return (keys.get("lr_final", 0) == 0 and keys.get("schedule_steps")) or math.inf
