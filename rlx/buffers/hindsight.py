"""Hindsight experience replay: Andrychowicz et al. (2017), arXiv:1707.01495."""

from typing import Any, Literal, Protocol

import numpy as np
import torch

from rlx.batch import TimeStepBatch
from rlx.batch.step_type import step_types
from rlx.buffers.buffer import Buffer
from rlx.buffers.samplers import beside
from rlx.ranges import Count, Fraction
from rlx.spec import tree
from rlx.spec.leaves import check_finite
from rlx.spec.tree import Array, Leaves

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class Goals(Protocol):
    """What the env makes of a goal, for rows of achieved goals, desired goals and info."""

    def reward(self, achieved: Array, desired: Array, info: Leaves) -> Array: ...

    def terminated(self, achieved: Array, desired: Array, info: Leaves) -> Array: ...


class Hindsight:
    """Uniform steps, of which `share` get a goal that their episode did achieve."""

    goals: Goals  # the run sets it

    def __init__(
        self,
        size: Count = 256,
        strategy: Literal["future", "final", "episode"] = "future",
        share: Fraction = 0.8,
    ) -> None:
        self.size, self.strategy, self.share = size, strategy, share

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        indices = rng.integers(len(buffer), size=self.size)
        batch, chosen = buffer.read(indices), indices[: round(self.share * self.size)]
        if len(chosen):
            achieving = chosen + self._offsets(buffer, chosen, rng) * buffer.num_envs
            goals = buffer.read(achieving).next_observation[ACHIEVED]
            self._relabel(batch, _newest(goals, buffer), buffer)
            first = buffer.ages(indices) == 0
            ends = tree.to_array(batch.terminated), tree.to_array(batch.truncated)
            batch.step_type.copy_(beside(batch, step_types(first, *ends)))
        return batch

    def _offsets(self, buffer: Buffer, indices: Array, rng: np.random.Generator) -> Array:
        """In steps. An episode that is still under way ends, for now, at its newest step."""
        later = buffer.future(indices)
        if self.strategy == "final":
            return later
        earliest = -buffer.history(indices) if self.strategy == "episode" else 0
        return np.asarray(rng.integers(earliest, later, endpoint=True))

    def _relabel(self, batch: TimeStepBatch, goals: Array, buffer: Buffer) -> None:
        """The first rows of the batch, one for each goal."""
        rows, following = slice(len(goals)), batch.next_observation
        achieved, old = (_newest(following[key][rows], buffer) for key in (ACHIEVED, DESIRED))
        info = {path: leaf[rows] for path, leaf in tree.to_leaves(batch.info).items()}
        # What the old goal does not explain, such as the cost of a crash, stays.
        rest = tree.to_array(batch.reward[rows]) - self.goals.reward(achieved, old, info).astype(
            np.float32
        )
        reward = rest + self.goals.reward(achieved, goals, info).astype(np.float32)
        check_finite(reward, "compute_reward's result", "what can be learnt from")
        terminated = self.goals.terminated(achieved, goals, info)
        # And so does the crash's end.
        if (ended := np.flatnonzero(tree.to_array(batch.terminated[rows]))).size:
            own = {path: leaf[ended] for path, leaf in info.items()}
            terminated[ended] |= ~self.goals.terminated(achieved[ended], old[ended], own)

        batch.reward[rows], batch.terminated[rows] = (
            beside(batch, reward),
            beside(batch, terminated),
        )
        desired = beside(batch, goals)
        for observation in (batch.observation, following):
            observation[DESIRED][rows] = desired[:, None] if buffer.stack > 1 else desired


def _newest(values: torch.Tensor, buffer: Buffer) -> Any:
    """A copy of the last of the stacked frames."""
    return tree.to_array(values[:, -1] if buffer.stack > 1 else values).copy()
