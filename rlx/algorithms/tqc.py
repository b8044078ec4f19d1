"""Truncated quantile critics: Kuznetsov et al. (2020), arXiv:2005.04269.

It is SAC whose critics give quantiles. Dropping the highest of them holds overestimation down.
"""

import math
from typing import Annotated, Any

import torch
from annotated_types import Le
from torch import Tensor, nn

from rlx.algorithms import (
    Algorithm,
    Cadence,
    ConfigError,
    Data,
    Learner,
    Scalars,
    Setup,
    average,
    quantile_loss,
    td_loss,
    td_target,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, SquashedGaussianHead, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats


class TQC(Algorithm):
    learns_from = "replay"
    action_kinds = ("bounded numbers",)
    takes_priorities = takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        gamma: Fraction,
        tau: Fraction,
        warmup_steps: Natural,
        update_every: Count,
        gradient_steps: Repeats,
        temperature: Positive,
        entropy_per_action: float,
        critics: Annotated[Count, Le(1024)],
        quantiles: Annotated[Count, Le(1024)],
        dropped: Natural,
    ) -> None:
        super().__init__(setup)
        if dropped >= quantiles:
            raise ConfigError(
                f"algo.dropped={dropped} must be less than algo.quantiles={quantiles}."
            )
        self.gamma, self.entropy_per_action = gamma, entropy_per_action
        self.kept = critics * (quantiles - dropped)
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps)
        self.random_steps = 0 if setup.pretrained else warmup_steps

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, SquashedGaussianHead(encoder.size, setup.actions))
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.critic = TwinCritic(
            setup.network,
            setup.critic_observation,
            setup.actions.size,
            critics,
            quantiles=quantiles,
        )
        self.target = frozen_copy(self.critic)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(temperature)))

        targets = [(self.target, self.critic)]
        self.learn_critic = Learner(
            "critic", self.critic_loss, self.critic.parameters(), lr, targets=targets, tau=tau
        )
        weights = [*actor.parameters(), self.log_temperature]
        self.learn_actor = Learner("actor", self.actor_loss, weights, lr)

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        if step < self.random_steps:
            return self.policy.actions.uniform(self.rng, len(observation)), {}
        return self.step_policy(observation, self.rng), {}

    def update(self, data: Data, step: int) -> Scalars:
        rows = []
        for _ in range(self.cadence.gradient_steps):
            batch = data.sample()
            next_noise, noise = self.normal(2, len(batch), self.policy.actions.size)
            logged = data.prioritize(batch, self.learn_critic(batch, next_noise))
            rows.append({**logged, **self.learn_actor(batch, noise)})
        return average(rows)

    def critic_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Every critic against the lowest of all the critics' next quantiles."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            action, log_prob = self.policy.actor(following).reparameterized(noise)
            pooled = self.target(following, action).transpose(0, 1).flatten(1)
            soft = pooled.sort(1).values[:, : self.kept].T - self.log_temperature.exp() * log_prob
            targets = td_target(batch, normalizer.reward(batch.reward), soft, self.gamma).T
        taken = self.policy.actions.encode(batch.action)
        quantiles = self.critic(normalizer(batch.observation), taken)
        losses = quantile_loss(quantiles, targets)
        loss, errors = td_loss(batch, losses, losses)
        return loss, errors | {"train/q": quantiles.mean()}

    def actor_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """SAC's loss of actor and temperature, on the mean of all quantiles."""
        observation = self.policy.normalizer(batch.observation)
        action, log_prob = self.policy.actor(observation).reparameterized(noise)
        temperature, entropy = self.log_temperature.detach().exp(), -log_prob.detach().mean()
        loss = temperature * log_prob.mean() - self.critic(observation, action).mean()
        target_entropy = self.entropy_per_action * self.policy.actions.size
        loss = loss + self.log_temperature * (entropy - target_entropy)
        return loss, {"train/entropy": entropy, "train/temperature": temperature}
