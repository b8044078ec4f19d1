"""A continual method: an add-on that acts between tasks, and has a penalty from the second on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rlx import addons
from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.learner.learner import Term

LEAST_SAMPLED = 4096


@dataclass(frozen=True, kw_only=True)
class Setup(addons.Setup):
    sample: Callable[[int], TimeStepBatch]  # that many steps of the task that has just ended
    new_algorithm: Callable[[], Algorithm]  # with fresh weights, on the CPU


class Method(addons.Addon):
    """`continual=none`, and the base of the others."""

    calls_policy = False
    setup: Setup

    @classmethod
    def steps_wanted(cls, keep: int = 0, samples: int = 0, **other_keys: Any) -> int:
        """How many it may ask `setup.sample` for, which one rollout may be too short to give."""
        return max(LEAST_SAMPLED, keep, samples) if cls.calls_policy else 0

    def trained(self) -> list[nn.Parameter]:
        """The actor's parameters that are not frozen."""
        return [weight for weight in self.policy.actor.parameters() if weight.requires_grad]

    def weights(self) -> Tensor:
        """Those as one vector, with gradients."""
        return torch.cat([weight.reshape(-1) for weight in self.trained()])

    def before_step(self) -> None:
        """Called before each `penalty`, outside the compiled step. Change tensors in place."""

    def penalty(self) -> Tensor:
        """From the second task on, a method's own is added to the loss that trains the actor."""
        raise NotImplementedError

    def term(self, sample: Callable[[], TimeStepBatch], tasks_ended: int) -> Term | None:
        if not tasks_ended or type(self).penalty is Method.penalty:
            return None
        return Term(self.setup.name, lambda _: self.penalty(), self.before_step)
