"""Reading what a Gymnasium env gives. Workers use this, so it must not import torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlx.errors import DataError


def pick(value: Any, path: Sequence[str]) -> Any:
    """The leaf at `path` in a value as Gymnasium gives it, where a tuple's keys are numerals."""
    try:
        for key in path:
            value = value[int(key) if isinstance(value, tuple | list) else key]
    except (LookupError, TypeError, ValueError):
        raise DataError(f"The observation lacks the leaf {list(path)} of its space.") from None
    return value


def as_reward(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise DataError(f"The reward must be one number, but it is {reward!r}.") from None
