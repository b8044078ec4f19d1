"""Quantile regression DQN: Dabney et al. (2018), arXiv:1710.10044.

With double and dueling values, noisy layers and prioritised n-step batches, it is Rainbow.
"""

from typing import Annotated, Any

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
    quantile_loss,
    td_loss,
    td_target,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, QuantileHead, frozen_copy
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats

NUMBERS_AT_ONCE = 2**20  # in the observations that are sampled together


class QRDQN(Algorithm):
    learns_from = "replay"
    action_kinds = ("one choice",)
    takes_masks = takes_priorities = True

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        gamma: Fraction,
        warmup_steps: Natural,
        update_every: Count,
        gradient_steps: Repeats,
        target_every: Count,
        epsilon: Epsilon,
        double: bool,
        dueling: bool,
        max_grad_norm: Positive | None,
        quantiles: Annotated[Count, Le(1024)],
        noisy: Positive | None,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.double_q, self.target_every = gamma, double, target_every
        self.lr, self.epsilon = lr, epsilon
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps)
        self.warmup_epsilon = epsilon.values[-1] if setup.pretrained else 1.0
        numbers_in_a_batch = setup.observation_size * setup.batch_size
        self.batches_at_once = (
            1 if setup.prioritized else max(NUMBERS_AT_ONCE // numbers_in_a_batch, 1)
        )

        encoder = setup.network.encoder(setup.observation)
        head = QuantileHead(encoder.size, setup.actions, quantiles, dueling, noisy)
        actor, self.noise_size = Actor(encoder, head, setup.actions), sum(head.noise_sizes)
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.target = frozen_copy(actor)
        self.learn = Learner(
            "q", self.loss, actor.parameters(), lr.at(0), max_grad_norm=max_grad_norm
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        epsilon = self.epsilon.at(step)
        epsilon = self.warmup_epsilon if step < self.cadence.start else epsilon
        explores = self.rng.random(len(observation)) < epsilon
        explorers = int(np.count_nonzero(explores))
        if explorers == len(explores):
            return self.policy.actions.uniform(self.rng, explorers, observation), {}
        noise = self.normal(len(explores), self.noise_size)
        action = self.policy.actor(self.policy.normalizer(observation), noise).mode()
        if explorers:
            rows = self.tensor(explores)
            action[rows] = self.policy.actions.uniform(self.rng, explorers, observation[rows])
        return action, {}

    def update(self, data: Data, step: int) -> Scalars:
        self.learn.set_lr(self.lr.at(step))
        rows: list[Scalars] = []
        while left := self.cadence.gradient_steps - len(rows):
            until_copy = self.target_every - self.learn.steps % self.target_every
            count = min(left, until_copy, self.batches_at_once)
            batch = data.sample(count)
            if self.noise_size:  # for the network, its choice of the next action, and the target
                batch.extras["noise"] = self.normal(len(batch), 3, self.noise_size)
            rows += self.learn.repeat(over=batch, parts=count)
            rows[-1] = data.prioritize(batch, rows[-1])
            if self.learn.steps % self.target_every == 0:
                self.target.load_state_dict(self.policy.actor.state_dict())
        return average(rows) | {"train/epsilon": self.epsilon.at(step)}

    def loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Algorithm 1: the quantiles of (s, a) against those of r + gamma * Z_target(s', a')."""
        normalizer, actor = self.policy.normalizer, self.policy.actor
        noises = batch.extras["noise"].unbind(1) if self.noise_size else [None] * 3
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            next_returns = self.target(following, noises[2])
            chooser = actor(following, noises[1]) if self.double_q else next_returns
            samples = next_returns.quantiles_of(chooser.mode())
            targets = td_target(batch, normalizer.reward(batch.reward), samples.T, self.gamma).T
        returns = actor(normalizer(batch.observation), noises[0])
        quantiles = returns.quantiles_of(self.policy.actions.encode(batch.action))
        losses = quantile_loss(quantiles, targets)
        # Summed over the quantiles. As in Rainbow, a step's priority is its loss.
        loss, errors = td_loss(batch, quantiles.shape[-1] * losses, losses)
        return loss, errors | {"train/q": quantiles.mean()}
