"""CrossQ: Bhatt et al. (2024), arXiv:1902.05605.

It is SAC without target networks. Wide critics with batch normalisation keep it stable.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import torch
from annotated_types import Le, MaxLen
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
from rlx.networks import Actor, Policy, SquashedGaussianHead, observation_features
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats

EPSILON, MOST_RATIO, MOST_SHIFT = 1e-3, 3.0, 5.0


class BatchRenorm(nn.Module):
    """Ioffe (2017), algorithm 1. For its first `warmup` batches it is batch normalisation."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, size: int, momentum: float, warmup: int) -> None:
        super().__init__()
        self.momentum, self.warmup = momentum, warmup
        self.weight, self.bias = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("batches", torch.zeros((), dtype=torch.int64))

    def forward(self, values: Tensor, training: bool) -> Tensor:
        values, running = values.float(), (self.variance + EPSILON).sqrt()
        if not training:
            return (values - self.mean) / running * self.weight + self.bias
        mean = values.mean(0)
        variance = (values - mean).square().mean(0)
        spread = (variance + EPSILON).sqrt()
        with torch.no_grad():
            is_warm = self.batches >= self.warmup
            ratio = torch.where(is_warm, (spread / running).clamp(1 / MOST_RATIO, MOST_RATIO), 1)
            shift = is_warm * ((mean - self.mean) / running).clamp(-MOST_SHIFT, MOST_SHIFT)
            self.mean += (1 - self.momentum) * (mean - self.mean)
            self.variance += (1 - self.momentum) * (variance - self.variance)
            self.batches += 1
        return ((values - mean) / spread * ratio + shift) * self.weight + self.bias


class RenormCritic(nn.Module):
    """Its input is normalised, and so is each hidden layer's output."""

    def __init__(self, setup: Setup, hidden: Sequence[int], momentum: float, warmup: int) -> None:
        super().__init__()
        self.inputs = observation_features(setup.network, setup.critic_observation)
        widths = [self.inputs.size + setup.actions.size, *hidden]
        self.norms = nn.ModuleList(BatchRenorm(width, momentum, warmup) for width in widths)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([*widths, 1]))

    def forward(self, pairs: Sequence[tuple[Any, Tensor]], training: bool) -> Tensor:
        """The values of several batches of observations and actions, normalised as one batch."""
        values = torch.cat([torch.cat([self.inputs(seen), action], -1) for seen, action in pairs])
        for depth, (norm, layer) in enumerate(zip(self.norms, self.layers, strict=True)):
            values = layer(norm(values.relu() if depth else values, training))
        return values.float().view(len(pairs), -1)


class CrossQ(Algorithm):
    learns_from = "replay"
    action_kinds = ("bounded numbers",)
    takes_priorities = takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        gamma: Fraction,
        warmup_steps: Natural,
        update_every: Count,
        gradient_steps: Repeats,
        actor_every: Count,
        temperature: Positive,
        entropy_per_action: float,
        critic_hidden: Annotated[Sequence[Annotated[Count, Le(16_384)]], MaxLen(1024)],
        momentum: Fraction,
        renorm_warmup: Natural,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.actor_every, self.entropy_per_action = (
            gamma,
            actor_every,
            entropy_per_action,
        )
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps)
        self.random_steps = 0 if setup.pretrained else warmup_steps

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, SquashedGaussianHead(encoder.size, setup.actions))
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.critics = nn.ModuleList(
            RenormCritic(setup, critic_hidden, momentum, renorm_warmup) for _ in range(2)
        )
        self.log_temperature = nn.Parameter(torch.tensor(math.log(temperature)))

        self.learn_critic = Learner("critic", self.critic_loss, self.critics.parameters(), lr)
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
            rows.append(data.prioritize(batch, self.learn_critic(batch, next_noise)))
            if self.learn_critic.steps % self.actor_every == 0:
                rows[-1] |= self.learn_actor(batch, noise)
        return average(rows)

    def critic_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Figure 2: one pass over (s, a) and (s', a'), so that the statistics cover both."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            action, log_prob = self.policy.actor(following).reparameterized(noise)
        taken = normalizer(batch.observation), self.policy.actions.encode(batch.action)
        both = [critic([taken, (following, action)], training=True) for critic in self.critics]
        q, next_q = torch.stack(both, 1)
        with torch.no_grad():
            soft = next_q.amin(0) - self.log_temperature.exp() * log_prob
            target = td_target(batch, normalizer.reward(batch.reward), soft, self.gamma)
        loss, errors = td_loss(batch, (q - target).square(), q - target)
        return 0.5 * loss, errors | {"train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """As in SAC, with the critics' running statistics."""
        observation = self.policy.normalizer(batch.observation)
        action, log_prob = self.policy.actor(observation).reparameterized(noise)
        q = torch.cat([critic([(observation, action)], training=False) for critic in self.critics])
        temperature, entropy = self.log_temperature.detach().exp(), -log_prob.detach().mean()
        target_entropy = self.entropy_per_action * self.policy.actions.size
        loss = (temperature * log_prob - q.amin(0)).mean()
        loss = loss + self.log_temperature * (entropy - target_entropy)
        return loss, {"train/entropy": entropy, "train/temperature": temperature}
