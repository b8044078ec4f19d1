"""Random network distillation: Burda et al. (2019), arXiv:1810.12894.

A state is novel where one network still fails to predict another, random one. Unlike the paper,
the bonus is added to the reward, and has no value head or discount of its own.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rlx.addons import Addon, Data, Setup
from rlx.algorithms import Learner, Scalars, average
from rlx.batch import TimeStepBatch
from rlx.networks import Auto, orthogonal_
from rlx.normalization import RunningNormalizer
from rlx.ranges import NonNegative, Positive, Widths

FEATURES = 64


def embedding(setup: Setup, hidden: Widths) -> nn.Module:
    encoder = Auto(hidden, image_features=256, grid_channels=[]).encoder(setup.observation)
    orthogonal_(network := nn.Sequential(encoder, nn.Linear(encoder.size, FEATURES)), 2**0.5)
    return network


class RND(Addon):
    learns_from = ("rollouts", "replay")

    def __init__(self, setup: Setup, weight: NonNegative, lr: Positive, hidden: Widths) -> None:
        super().__init__(setup)
        self.weight = weight
        # Section 2.4: whitened observations, and errors over the spread of their discounted sum.
        self.statistics = RunningNormalizer(setup.normalizer.spec, images=True, clip=5.0)
        self.target = embedding(setup, hidden).requires_grad_(False)
        self.predictor = embedding(setup, hidden)
        self.learn = Learner(setup.name, self.distillation_loss, self.predictor.parameters(), lr)

    def update(self, data: Data, step: int) -> Scalars:
        steps = data.rollout()
        with torch.no_grad():
            errors = self.errors(steps.next_observation)
        self.statistics.observe(replace(steps, reward=errors).to("cpu"))
        count = -(-errors.numel() // self.setup.batch_size)
        rows = [self.learn(data.sample().next_observation) for _ in range(count)]
        bonus = self.weight * self.statistics.reward(errors).mean()
        return average(rows) | {f"train/{self.setup.name}_bonus": bonus}

    def batch(self, batch: TimeStepBatch) -> TimeStepBatch:
        batch.reward.add_(self.weight * self.statistics.reward(self.errors(batch.next_observation)))
        return batch

    def errors(self, observation: Any) -> Tensor:
        whitened = self.statistics(observation)
        difference: Tensor = self.predictor(whitened) - self.target(whitened)
        return difference.float().square().mean(-1)

    def distillation_loss(self, observation: Any) -> tuple[Tensor, dict[str, Tensor]]:
        return self.errors(observation).mean(), {}
