"""What a task sequence asks of a continual method, and what it gives one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.networks import Policy

LEAST_SAMPLED = 4096


@dataclass(frozen=True)
class Setup:
    algorithm: Algorithm
    rng: np.random.Generator  # the method's own, which checkpoints hold
    sample: Callable[[int], TimeStepBatch]  # that many steps of the task that has just ended
    new_algorithm: Callable[[], Algorithm]  # with fresh weights, on the CPU


class Method(nn.Module):
    """`continual=none`, and the base of the others. A checkpoint holds its `state_dict`."""

    calls_policy: ClassVar[bool] = False  # on single steps, which a policy with memory cannot take

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    @classmethod
    def steps_wanted(cls, keep: int = 0, samples: int = 0, **other_keys: Any) -> int:
        """How many it may ask `setup.sample` for, which one rollout may be too short to give."""
        return max(LEAST_SAMPLED, keep, samples) if cls.calls_policy else 0

    @property
    def has_penalty(self) -> bool:
        return type(self).penalty is not Method.penalty

    @property
    def policy(self) -> Policy:
        return self.setup.algorithm.policy

    def trained(self) -> list[nn.Parameter]:
        """The actor's parameters that are not frozen."""
        return [weight for weight in self.policy.actor.parameters() if weight.requires_grad]

    def weights(self) -> Tensor:
        """Those as one vector, with gradients."""
        return torch.cat([weight.reshape(-1) for weight in self.trained()])

    def end_task(self) -> None:
        """Called between two tasks. Weights that it changes are copied to the target networks."""

    def before_step(self) -> None:
        """Called before each `penalty`, outside the compiled step. Change tensors in place."""

    def penalty(self) -> Tensor:
        """From the second task on, a method's own is added to the loss that trains the actor."""
        raise NotImplementedError
