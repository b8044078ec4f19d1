"""Hindsight experience replay: Andrychowicz et al. (2017), arXiv:1707.01495."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.batch.step_type import step_types
from rlx.buffers.buffer import Buffer
from rlx.envs.goals import ACHIEVED, DESIRED
from rlx.errors import ConfigError
from rlx.ranges import Fraction
from rlx.samplers import Sampler, Setup, beside
from rlx.samplers.uniform import BatchSize
from rlx.spec import tree
from rlx.spec.leaves import check_finite
from rlx.spec.tree import Array, Leaves


@dataclass
class Hindsight(Sampler):
    """Uniform steps, of which `share` get a goal that their episode did achieve."""

    changes_steps = True
    size: BatchSize = 256
    strategy: Literal["future", "final", "episode"] = "future"
    share: Fraction = 0.8

    @classmethod
    def suits(cls, algorithm: type[Algorithm], learns_from: str) -> bool:
        return learns_from == "replay" and not algorithm.needs_teacher  # who saw the old goal

    def bind(self, setup: Setup) -> None:
        if setup.clips_rewards:
            raise ConfigError("batch=hindsight computes rewards anew. Use env.clip_rewards=false.")
        if setup.has_tasks:
            raise ConfigError(
                "batch=hindsight has one env compute every reward, but tasks have several. "
                "Use batch=transitions."
            )
        self.goals = setup.goals()
        self.info_keys = self.goals.info_keys

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        indices = rng.integers(len(buffer), size=self.size)
        batch, chosen = buffer.read(indices), indices[: round(self.share * self.size)]
        if len(chosen):
            achieving = chosen + self._offsets(buffer, chosen, rng) * buffer.num_envs
            self._relabel(batch, chosen, buffer.next_frames(achieving, (ACHIEVED,)), buffer)
        return batch

    def _offsets(self, buffer: Buffer, indices: Array, rng: np.random.Generator) -> Array:
        """In steps. An episode that is still under way ends, for now, at its newest step."""
        later = buffer.future(indices)
        if self.strategy == "final":
            return later
        earliest = -buffer.history(indices) if self.strategy == "episode" else 0
        return np.asarray(rng.integers(earliest, later, endpoint=True))

    def _relabel(self, batch: TimeStepBatch, indices: Array, goals: Array, buffer: Buffer) -> None:
        """The first rows of the batch, which are the steps at `indices`."""
        rows = slice(len(goals))
        achieved = buffer.next_frames(indices, (ACHIEVED,))
        # The step that reaches a goal may already show the next one.
        olds = buffer.frames(indices, (DESIRED,)), buffer.next_frames(indices, (DESIRED,))
        info = {path: leaf[rows] for path, leaf in tree.to_leaves(batch.info).items()}
        stored, after = (
            buffer.rewards(indices),
            self.goals.reward(achieved, goals, info).astype("f4"),
        )
        # What the old goal does not explain, such as the cost of a crash, stays.
        reward = stored - self._for_old_goal(stored, achieved, olds, info) + after
        check_finite(reward, "compute_reward's result", "what can be learnt from")
        terminated = self.goals.terminated(achieved, goals, info)
        # And so does the crash's end.
        if (ended := np.flatnonzero(tree.to_array(batch.terminated)[rows])).size:
            own = {path: leaf[ended] for path, leaf in info.items()}
            reached = [self.goals.terminated(achieved[ended], old[ended], own) for old in olds]
            terminated[ended] |= ~np.any(reached, 0)
        first, truncated = buffer.ages(indices) == 0, tree.to_array(batch.truncated)[rows]
        batch.reward[rows] = beside(batch, reward)
        batch.terminated[rows] = beside(batch, terminated)
        batch.step_type[rows] = beside(batch, step_types(first, terminated, truncated))
        desired = beside(batch, goals)
        for observation in (batch.observation, batch.next_observation):
            observation[DESIRED][rows] = desired[:, None] if buffer.stack > 1 else desired

    def _for_old_goal(
        self, stored: Array, achieved: Array, olds: tuple[Array, Array], info: Leaves
    ) -> Array:
        """The part of each stored reward that was paid for the goal.

        It is all of it if the goal before the step explains it, or the one after. If the env pays
        for goals alone, any reach or miss will do: in a curriculum, it judges otherwise by now.
        """
        paid = self.goals.reward(achieved, olds[0], info).astype("f4")
        if (odd := np.flatnonzero(~np.isclose(paid, stored, 1e-4, 1e-6))).size:
            own = {path: leaf[odd] for path, leaf in info.items()}
            outcomes = [self.goals.reward(achieved[odd], olds[1][odd], own)]
            if not self.goals.pays_more:
                missed = np.full(len(odd), np.median(paid))  # as most steps have, if it is sparse
                outcomes += [self.goals.reward(achieved[odd], achieved[odd], own), missed]
            explained = odd[np.isclose(outcomes, stored[odd], 1e-4, 1e-6).any(0)]
            paid[explained] = stored[explained]
        return paid
