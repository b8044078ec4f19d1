"""Where a step stands in its episode."""

from enum import IntEnum

import numpy as np

from rlx.spec.tree import Array


class StepType(IntEnum):
    """An end wins over FIRST in an episode of one step, and TERMINAL wins over TIMEOUT."""

    FIRST = 0
    MID = 1
    TERMINAL = 2
    TIMEOUT = 3


def step_types(first: Array, terminated: Array, truncated: Array) -> Array:
    types = np.array(~first, dtype=np.int8)
    types[truncated] = StepType.TIMEOUT.value
    types[terminated] = StepType.TERMINAL.value
    return types
