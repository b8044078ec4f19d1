"""Prioritised replay, the proportional kind: Schaul et al. (2016), arXiv:1511.05952."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.batch import TimeStepBatch
from rlx.buffers.buffer import Buffer
from rlx.ranges import Count, Fraction
from rlx.samplers import Sampler, Setup, beside
from rlx.samplers.uniform import BatchSize, Horizon, NStep
from rlx.spec import tree
from rlx.spec.tree import Array
from rlx.util.memory import allocating

BRANCHES = 32  # a wide tree has few levels, and NumPy's cost is mostly for each call
LEAST_ERROR = 1e-6  # so that every step can be drawn again


class SumTree:
    """A sum is always taken afresh from its parts, so the leaves alone decide every bit."""

    def __init__(self, leaves: int) -> None:
        self._levels: list[Array] = []  # from the leaves up, each (nodes above, BRANCHES)
        while leaves > 1 or not self._levels:
            leaves = -(-leaves // BRANCHES)
            self._levels.append(np.zeros((leaves, BRANCHES)))
        self.values = self._levels[0].reshape(-1)

    def set(self, places: Array, values: Any) -> None:
        for level in self._levels:
            level.reshape(-1)[places] = values
            places = np.unique(places // BRANCHES)
            values = level[places].sum(1)

    def find(self, shares: Array) -> Array:
        """The leaves at which the running sum passes these shares of the total."""
        rows, places = np.arange(len(shares)), np.zeros(len(shares), np.int64)
        for level in reversed(self._levels):
            parts = level[places]
            sums = parts.cumsum(1)
            target = np.clip(shares, 0, 1 - 1e-12) * sums[:, -1]
            branch = (sums <= target[:, None]).sum(1)
            shares = 1 - (sums[rows, branch] - target) / parts[rows, branch]
            places = places * BRANCHES + branch
        return places


@dataclass
class Prioritized(Sampler):
    """Draws steps in proportion to |TD error| ** alpha. A new step gets the highest so far.

    `extras["weight"]` corrects for that, and is 1 at the batch's largest.
    """

    takes_feedback = True
    size: BatchSize = 256
    alpha: Fraction = 0.6
    beta: Fraction = 0.4
    beta_steps: Count | None = None
    n: Horizon = 1
    gamma: Fraction = 0.99

    def __post_init__(self) -> None:
        self._steps, self.sums_rewards = NStep(self.size, self.n, self.gamma), self.n > 1
        self._tree, self._capacity = SumTree(0), 0
        self._known, self._highest = 0, 1.0  # the steps that have been given a priority

    def bind(self, setup: Setup) -> None:
        if self.n > 1:
            self._steps.bind(setup)

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        self._admit_new_steps(buffer)
        slots = self._tree.find((np.arange(self.size) + rng.random(self.size)) / self.size)
        indices = (slots - buffer.dropped) % self._capacity
        batch = buffer.read(indices) if self.n == 1 else self._steps.read(buffer, indices)
        progress = min(self._known / self.beta_steps, 1) if self.beta_steps else 0
        priorities = self._tree.values[slots]
        weights = (priorities.min() / priorities) ** (self.beta + (1 - self.beta) * progress)
        batch.extras["weight"] = beside(batch, weights.astype(np.float32))
        batch.extras["slot"] = beside(batch, slots)
        return batch

    def feedback(self, batch: TimeStepBatch, errors: Any) -> None:
        priorities = (np.abs(tree.to_array(errors)).astype(float) + LEAST_ERROR) ** self.alpha
        if np.isfinite(priorities).all():  # else the run is about to stop at its loss
            self._tree.set(tree.to_array(batch.extras["slot"]), priorities)
            self._highest = max(self._highest, float(priorities.max()))

    def clear(self) -> None:
        self._tree = SumTree(self._capacity)

    def state_dict(self) -> dict[str, Any]:
        held = self._tree.values[: min(self._known, self._capacity)].copy()
        return {"held": held, "counts": [self._capacity, self._known], "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        (self._capacity, self._known), self._highest = state["counts"], state["highest"]
        self._tree = SumTree(self._capacity)
        self._tree.set(np.arange(len(state["held"])), state["held"])

    def _admit_new_steps(self, buffer: Buffer) -> None:
        if not self._capacity:
            with allocating(9 * buffer.capacity, "batch=prioritized", "Lower buffer.capacity."):
                self._tree, self._capacity = SumTree(buffer.capacity), buffer.capacity
        if (added := buffer.dropped + len(buffer)) > self._known:
            new = np.arange(max(self._known, buffer.dropped), added)
            self._tree.set(new % self._capacity, self._highest)
            self._known = added
