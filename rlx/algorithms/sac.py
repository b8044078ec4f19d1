"""Soft actor-critic with a tuned temperature: Haarnoja et al. (2018), arXiv:1812.05905.

With more critics and updates, LayerNorm and dropout, it is REDQ, DroQ or RLPD.
"""

import math
from typing import Annotated, Any, Literal

import torch
from annotated_types import Interval, Le
from torch import Tensor, nn

from rlx.algorithms import (
    Algorithm,
    Cadence,
    Data,
    Learner,
    Scalars,
    Setup,
    average,
    td_loss,
    td_target,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, SquashedGaussianHead, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats


class SAC(Algorithm):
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
        tune_temperature: bool,
        entropy_per_action: float,
        critics: Annotated[Count, Le(1024)] = 2,
        target_critics: Count = 2,
        critic_steps: Repeats = 1,
        critic_layer_norm: bool = False,
        critic_dropout: Annotated[float, Interval(ge=0, lt=1)] = 0.0,
        actor_value: Literal["min", "mean"] = "min",
    ) -> None:
        super().__init__(setup)
        self.gamma, self.tune_temperature = gamma, tune_temperature
        self.entropy_per_action = entropy_per_action
        self.fixed_temperature = None if tune_temperature else temperature
        self.critics, self.target_critics = critics, target_critics
        self.critic_steps, self.actor_value = critic_steps, actor_value
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps * critic_steps)
        self.random_steps = 0 if setup.pretrained else warmup_steps

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, SquashedGaussianHead(encoder.size, setup.actions))
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.critic = TwinCritic(
            setup.network,
            setup.critic_observation,
            setup.actions.size,
            critics,
            critic_layer_norm,
            critic_dropout,
        )
        self.target = frozen_copy(self.critic)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(temperature)))

        self.learn_critic = Learner(
            "critic",
            self.critic_loss,
            self.critic.parameters(),
            lr,
            targets=[(self.target, self.critic)],
            tau=tau,
        )
        tuned = [self.log_temperature] if tune_temperature else []
        self.learn_actor = Learner("actor", self.actor_loss, [*actor.parameters(), *tuned], lr)

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        if step < self.random_steps:
            return self.policy.actions.uniform(self.rng, len(observation)), {}
        return self.step_policy(observation, self.rng), {}

    def update(self, data: Data, step: int) -> Scalars:
        if self.fixed_temperature is not None:  # it may follow a schedule
            self.log_temperature.data.fill_(math.log(self.fixed_temperature))
        rows = []
        for count in range(1, self.cadence.gradient_steps + 1):
            batch = data.sample()
            next_noise, noise = self.normal(2, len(batch), self.policy.actions.size)
            rows.append(
                data.prioritize(batch, self.learn_critic(batch, next_noise, *self.subset()))
            )
            if count % self.critic_steps == 0:
                rows[-1] |= self.learn_actor(batch, noise)
        return average(rows)

    def subset(self) -> list[Tensor]:
        """Which critics the target is the least of, unless that is all of them."""
        if self.target_critics >= self.critics:
            return []
        return [self.tensor(self.rng.choice(self.critics, self.target_critics, replace=False))]

    def critic_loss(
        self, batch: TimeStepBatch, noise: Tensor, subset: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 5, summed over the critics, with the soft value of equation 3."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            action, log_prob = self.policy.actor(following).reparameterized(noise)
            values = self.target(following, action)
            least = (values if subset is None else values[subset]).amin(0)
            soft = least - self.log_temperature.exp() * log_prob
            target = td_target(batch, normalizer.reward(batch.reward), soft, self.gamma)
        q = self.critic(normalizer(batch.observation), self.policy.actions.encode(batch.action))
        loss, errors = td_loss(batch, (q - target).square(), q - target)
        return 0.5 * loss, errors | {"train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 9 for the actor, plus equation 18 for the temperature's logarithm."""
        observation = self.policy.normalizer(batch.observation)
        action, log_prob = self.policy.actor(observation).reparameterized(noise)
        temperature = self.log_temperature.detach().exp()
        values = self.critic(observation, action)
        value = values.amin(0) if self.actor_value == "min" else values.mean(0)
        loss = (temperature * log_prob - value).mean()
        entropy = -log_prob.detach().mean()
        if self.tune_temperature:
            target_entropy = self.entropy_per_action * self.policy.actions.size
            loss = loss + self.log_temperature * (entropy - target_entropy)
        return loss, {"train/entropy": entropy, "train/temperature": temperature}
