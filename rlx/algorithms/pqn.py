"""Parallelised Q-network: Gallici et al. (2024), arXiv:2407.04811.

Many envs and LayerNorm take the place of DQN's replay buffer and target network.
"""

from itertools import groupby
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from annotated_types import Le
from torch import Tensor

from rlx.algorithms import (
    Algorithm,
    Annealed,
    Cadence,
    Data,
    Epsilon,
    Learner,
    Scalars,
    Setup,
    average,
    gae,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, QHead
from rlx.ranges import Count, Fraction, Positive

VALUES_AT_ONCE = 256  # a whole rollout of frames, as floats, is slow to allocate


class Samples(NamedTuple):
    observation: Any
    action: Tensor
    target: Tensor


class PQN(Algorithm):
    learns_from = "rollouts"
    action_kinds = ("one choice",)
    takes_masks = True

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        gamma: Fraction,
        q_lambda: Fraction,
        rollout_steps: Count,
        epochs: Annotated[Count, Le(10_000)],
        epsilon: Epsilon,
        max_grad_norm: Positive | None,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.q_lambda, self.epochs = gamma, q_lambda, epochs
        self.lr, self.epsilon = lr, epsilon
        rollout = rollout_steps * setup.num_envs
        self.minibatches = max(rollout // setup.batch_size, 1)
        self.cadence = Cadence(every=rollout, gradient_steps=epochs * self.minibatches)

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, QHead(encoder.size, setup.actions), setup.actions)
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.learn = Learner(
            "q", self.loss, actor.parameters(), lr.at(0), max_grad_norm=max_grad_norm
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        best, _ = self.draw(observation)  # a Q head draws its best choice
        explores = self.rng.random((len(best), 1)) < self.epsilon.at(step)
        random = self.policy.actions.uniform(self.rng, len(best), observation)
        return torch.where(self.tensor(explores), random, best), {}

    def update(self, data: Data, step: int) -> Scalars:
        self.learn.set_lr(self.lr.at(self.rollout_began(step)))
        samples = self.samples(data.rollout())
        orders = [self.rng.permutation(self.cadence.every) for _ in range(self.epochs)]
        minibatches = [part for order in orders for part in np.array_split(order, self.minibatches)]
        rows = []
        for _, alike in groupby(minibatches, len):
            stacked = self.tensor(np.array(list(alike)))
            rows += self.learn.repeat(samples, over=stacked.flatten(), parts=len(stacked))
        return average(rows) | {"train/epsilon": self.epsilon.at(step)}

    @torch.no_grad()
    def samples(self, rollout: TimeStepBatch) -> Samples:
        """Q(λ) targets: G = r + gamma * (λ * G' + (1 - λ) * max Q(s')). An end cuts the trace."""
        parts = rollout.next_observation.split(max(VALUES_AT_ONCE // rollout.batch_size[1], 1))
        next_value = torch.cat([self.policy(part).values.amax(-1) for part in parts])
        # G less any value is that value's advantage. Only within an episode must it be max Q(s).
        value = next_value.roll(1, 0)
        reward = self.policy.normalizer.reward(rollout.reward)
        ends = rollout.terminated, rollout.truncated
        target = value + gae(reward, value, next_value, *ends, self.gamma, self.q_lambda)
        fields = rollout.observation, self.policy.actions.encode(rollout.action), target
        return Samples(*(field.flatten(0, 1) for field in fields))

    def loss(self, samples: Samples, rows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        q = self.policy(samples.observation[rows]).of(samples.action[rows])
        return 0.5 * (q - samples.target[rows]).square().mean(), {"train/q": q.mean()}
