"""Reading what a Gymnasium env gives. Workers use this, so it must not import torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlx.errors import DataError


def reset(env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise DataError("reset() must return (observation, info), as Gymnasium's envs do.")
    return result


def step(env: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:
        # The first to unpack the result may be one of Gymnasium's wrappers.
        if "(expected 5, got 4)" not in str(error):
            raise
        raise DataError(
            "step() returns the old Gym's four values, but must return (observation, reward, "
            "terminated, truncated, info)."
        ) from None
    return observation, as_number(reward, "The reward"), bool(terminated), bool(truncated), info


def pick(value: Any, path: Sequence[str]) -> Any:
    """The leaf at `path` in a value as Gymnasium gives it, where a tuple's keys are numerals."""
    try:
        for key in path:
            value = value[int(key) if isinstance(value, tuple | list) else key]
    except (LookupError, TypeError, ValueError):
        raise DataError(f"The observation lacks the leaf {list(path)} of its space.") from None
    return value


def as_number(value: Any, name: str) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, RuntimeError):
        found = f"has shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else f"is {value!r}"
        raise DataError(f"{name} must be one number, but it {found}.") from None
