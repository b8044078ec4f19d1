"""What a run asks of a sampler, and what it gives one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.device import sent
from rlx.envs.factory import EnvFactory
from rlx.envs.goals import GoalEnv
from rlx.envs.trial_episode import goal_env
from rlx.spec import EnvSpec
from rlx.spec.tree import Array
from rlx.util.schedule import Schedule


@dataclass(frozen=True)
class Setup:
    """The run whose steps a sampler will draw."""

    spec: EnvSpec  # of one frame
    make_env: EnvFactory | None
    info_keys: Sequence[str]
    gamma: float | Schedule | None  # the algorithm's
    clips_rewards: bool
    has_tasks: bool

    def goals(self) -> GoalEnv:
        """The env's `compute_reward` and `compute_terminated`, for many rows at once."""
        assert self.make_env is not None
        return goal_env(self.make_env, self.spec.observation, self.info_keys)


class Sampler:
    """Draws batches from a buffer. A checkpoint holds its `state_dict`."""

    layout: ClassVar[Literal["steps", "sequences"]] = "steps"
    takes_feedback: ClassVar[bool] = False  # its batches then have extras["slot"]
    changes_steps: ClassVar[bool] = False  # so that running statistics must see its batches

    size: int
    offline_share: float | None = None
    sums_rewards = False  # of several steps, which it takes from `buffer.rewards`
    info_keys: Sequence[str] = ()  # that steps must keep beside `env.info_keys`, once it is bound

    @classmethod
    def suits(cls, algorithm: type[Algorithm], learns_from: str) -> bool:
        fits = cls.layout == "steps" or algorithm.takes_sequences
        is_fed = algorithm.takes_priorities or not cls.takes_feedback
        keeps_labels = not (cls.changes_steps and algorithm.needs_teacher)
        return fits and is_fed and keeps_labels and learns_from != "rollouts"

    def bind(self, setup: Setup) -> None:
        """Called once before training. A `ValueError` refuses the run."""

    def numbers_read(self, step: int) -> int:
        """For one row of a batch, if a step has so many. It is for the check of memory."""
        return step

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        raise NotImplementedError

    def joined(self, buffer: Buffer, rng: np.random.Generator, count: int) -> TimeStepBatch:
        """`count` batches, one after the other."""
        batches = [self.sample(buffer, rng) for _ in range(count)]
        return batches[0] if count == 1 else type(batches[0]).concatenate(batches)

    def feedback(self, batch: TimeStepBatch, errors: torch.Tensor) -> None:
        """Takes the size of each row's TD error, after the update on `batch`."""

    def clear(self) -> None:
        """The buffer has dropped all its steps."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def beside(batch: TimeStepBatch, values: Array) -> torch.Tensor:
    """`values` on the batch's device."""
    return sent(torch.from_numpy(values), batch.reward.device)
