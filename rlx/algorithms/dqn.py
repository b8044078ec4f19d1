"""Deep Q-learning: Mnih et al. (2015), with double targets (van Hasselt et al., 2016)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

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
    td_loss,
    td_target,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, QHead, frozen_copy
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats

NUMBERS_AT_ONCE = 2**20  # in the observations that are sampled together


class DQN(Algorithm):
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
        actor = Actor(encoder, QHead(encoder.size, setup.actions, dueling), setup.actions)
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
        action, _ = self.draw(observation)  # a Q head draws its best choice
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
            rows += self.learn.repeat(over=batch, parts=count)
            rows[-1] = data.prioritize(batch, rows[-1])
            if self.learn.steps % self.target_every == 0:
                self.target.load_state_dict(self.policy.actor.state_dict())
        return average(rows) | {"train/epsilon": self.epsilon.at(step)}

    def loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """The Huber loss between Q(s, a) and r + gamma * Q_target(s', a')."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            next_values = self.target(following)
            chooser = self.policy.actor(following) if self.double_q else next_values
            reward = normalizer.reward(batch.reward)
            target = td_target(batch, reward, next_values.of(chooser.mode()), self.gamma)
        q = self.policy(batch.observation).of(self.policy.actions.encode(batch.action))
        loss, errors = td_loss(batch, functional.huber_loss(q, target, "none"), q - target)
        return loss, errors | {"train/q": q.mean(), "train/td_error": (q - target).abs().mean()}
