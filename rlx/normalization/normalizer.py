"""What every normaliser offers. This one changes nothing: it is `normalization=none`."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.spec import EnvSpec


class Normalizer(nn.Module):
    """Calling it and `reward` only read its statistics. `observe` and `fit` change them."""

    is_shared = False

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec

    def share_statistics(self) -> None:
        """Called if the run has several processes. One that then merges its statistics with theirs
        sets `is_shared`. Any other observes the steps of them all."""

    def forward(self, observation: Any) -> Any:
        return observation

    def reward(self, reward: Tensor) -> Tensor:
        return reward.float() if reward.dtype == torch.float64 else reward

    def observe(self, steps: TimeStepBatch) -> None:
        """Called before each online update with the new steps: (T, num_envs), on the CPU."""

    def observe_drawn(self, steps: TimeStepBatch) -> None:
        """Called with each batch that holds steps which no env gave: relabelled, or a dataset's.

        They have the shape that `observe` takes, and each counts as an episode of its own.
        """
        self.observe(steps)

    def expect_other_data(self) -> None:
        """Called before a run that learns from other data than `fit` has had."""

    def fit(self, dataset: Iterable[TimeStepBatch]) -> None:
        """Called once before offline training with the training steps, in order, in parts."""


def defines(normalizer: type, method: str) -> bool:
    return getattr(normalizer, method, None) is not getattr(Normalizer, method)
