"""Normalisers that give observations zero mean and unit variance, and scale rewards."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.normalization.moments import Moments, ReturnMoments
from rlx.normalization.normalizer import Normalizer
from rlx.ranges import Fraction, Positive
from rlx.spec import Bounded, EnvSpec, Unbounded, tree
from rlx.spec.env_spec import image_axes, tensor_leaves
from rlx.spec.tree import Array

# Neighbouring frames are nearly alike, so this many of each batch stand for all of it.
FRAMES_PER_BATCH = 64


def discounted_sums(reward: Array, decay: Array) -> Array:
    """sums[t] = reward[t] + decay[t] * sums[t - 1], in log(T) passes instead of T."""
    sums, decay, reach = reward.astype(np.float64), decay.astype(np.float64), 1
    while reach < len(sums):
        sums[reach:] += decay[reach:] * sums[:-reach]
        decay[reach:] = decay[reach:] * decay[:-reach]
        reach *= 2
    return sums


class Standardizer(Normalizer):
    """Works leaf by leaf on Box leaves. Categories stay as they are, and so do images by default.

    Rewards are divided by the spread of the discounted return so far (Engstrom et al., 2020).
    """

    def __init__(
        self,
        spec: EnvSpec,
        observations: bool = True,
        images: bool = False,
        rewards: bool = False,
        gamma: Fraction = 0.99,
        clip: Positive | None = 10.0,
    ) -> None:
        super().__init__(spec)
        self.gamma, self.clip = gamma, clip
        chosen = {
            path: Moments(tuple(leaf.shape), pooled=image_axes(leaf) is not None)
            for path, leaf in tensor_leaves(spec.observation).items()
            if isinstance(leaf, Bounded | Unbounded)
            and (images if image_axes(leaf) else observations)
        }
        self.paths, self.moments = list(chosen), nn.ModuleList(chosen.values())
        self.returns = ReturnMoments(clip) if rewards else None
        self._return_so_far = np.zeros(1)

    def forward(self, observation: Any) -> Any:
        if self.paths == [()]:
            return self._standardized(observation, self.moments[0])
        if self.paths:
            observation = observation.clone(recurse=False)
        for path, moments in zip(self.paths, self.moments, strict=True):
            if (leaf := observation.get(path, None)) is not None:  # acting needs no privileged one
                observation[path] = self._standardized(leaf, moments)
        return observation

    def reward(self, reward: Tensor) -> Tensor:
        if self.returns is None:
            return super().reward(reward)
        return reward.float() * self.returns.scale

    def get_extra_state(self) -> dict[str, Any]:
        return {"return_so_far": torch.tensor(self._return_so_far)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._return_so_far = state["return_so_far"].numpy().copy()

    def _add_values(self, steps: TimeStepBatch) -> None:
        """All that does not depend on the order of the steps."""
        moments: Any
        for path, moments in zip(self.paths, self.moments, strict=True):
            rows = tree.to_array(steps.observation[path] if path else steps.observation)
            rows = rows.reshape(-1, *moments.mean.shape)
            moments.add(rows[:: max(len(rows) // FRAMES_PER_BATCH, 1)] if moments.pooled else rows)
        if self.returns is not None:
            self.returns.make_room_for(tree.to_array(steps.reward))

    def _add(self, steps: TimeStepBatch) -> None:
        self._add_values(steps)
        if self.returns is not None:
            reward = tree.to_array(steps.reward).astype(np.float64).reshape(len(steps), -1)
            ended = tree.to_array(steps.terminated | steps.truncated).reshape(reward.shape)
            reward[0] += self.gamma * self._return_so_far
            returns = discounted_sums(reward, self.gamma * ~np.roll(ended, 1, axis=0))
            self._return_so_far = returns[-1] * ~ended[-1]
            self.returns.add(returns.reshape(-1))

    def _standardized(self, value: Tensor, moments: Any) -> Tensor:
        scaled: Tensor = (value.float() - moments.center).mul_(moments.scale)
        return scaled if self.clip is None else scaled.clamp_(-self.clip, self.clip)


class RunningNormalizer(Standardizer):
    """Follows the steps that training collects. In `eval()` mode it is frozen."""

    def __init__(
        self,
        spec: EnvSpec,
        observations: bool = True,
        images: bool = False,
        rewards: bool = True,
        gamma: Fraction = 0.99,
        clip: Positive | None = 10.0,
    ) -> None:
        super().__init__(spec, observations, images, rewards, gamma, clip)

    def share_statistics(self) -> None:
        self.is_shared = type(self).observe is RunningNormalizer.observe  # a subclass may keep more
        for moments in self.modules():
            if isinstance(moments, Moments):
                moments.is_shared = self.is_shared

    def observe(self, steps: TimeStepBatch) -> None:
        if self.training:
            self._add(steps)

    def observe_drawn(self, steps: TimeStepBatch) -> None:
        if self.training:
            self._add_values(steps)


class DatasetNormalizer(Standardizer):
    """Is fitted to a dataset once, and then stays as it is."""

    def fit(self, dataset: Iterable[TimeStepBatch]) -> None:
        for steps in dataset:
            self._add(steps)

    def expect_other_data(self) -> None:
        moments: Any
        for moments in self.moments:
            moments.show_constants()
