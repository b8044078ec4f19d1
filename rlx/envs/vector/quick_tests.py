"""Tests that cost little at every step. What does not pass one goes on to the spec's full check."""

import math
from collections.abc import Callable
from operator import le

import numpy as np

from rlx.spec.leaves import TensorSpec
from rlx.spec.tree import Array

FEW = 64  # numbers, which Python goes through in less time than NumPy takes to start
MANY = 16_384  # numbers, beside which the full check's overhead is small


def is_surely_finite(array: Array) -> bool:
    if array.size <= FEW:
        return math.isfinite(sum(array.ravel().tolist()))
    return array.size <= MANY and np.count_nonzero(np.isfinite(array)) == array.size


def range_test(leaf: TensorSpec) -> Callable[[Array], bool]:
    """For rows of the leaf: whether they are finite and within its bounds."""
    if not leaf.can_be_passed:
        return is_surely_finite
    # Repeated, since NumPy broadcasts short rows slowly. Finite, so that infinity lies outside.
    rows = MANY // leaf.shape.numel()
    lows, highs = (np.tile(np.nan_to_num(x).ravel(), rows) for x in (leaf.lowest, leaf.highest))
    few_lows, few_highs = lows[:FEW].tolist(), highs[:FEW].tolist()

    def passes(array: Array) -> bool:
        flat, size = array.ravel(), array.size
        if size <= FEW:
            values = flat.tolist()
            return all(map(le, few_lows, values)) and all(map(le, values, few_highs))
        if size > len(lows):
            return False
        return bool(np.count_nonzero((lows[:size] <= flat) & (flat <= highs[:size])) == size)

    return passes
