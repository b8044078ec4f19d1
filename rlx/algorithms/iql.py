"""Implicit Q-learning: Kostrikov et al. (2022), arXiv:2110.06169."""

import math
from typing import Annotated, Any

import torch
from annotated_types import Interval
from torch import Tensor, nn

from rlx.algorithms import Algorithm, Cadence, Data, Learner, Scalars, Setup, td_target
from rlx.batch import TimeStepBatch
from rlx.networks import (
    Actor,
    CategoricalHead,
    Critic,
    GaussianHead,
    Policy,
    QHead,
    TwinCritic,
    frozen_copy,
)
from rlx.ranges import Count, Fraction, Natural, NonNegative, Positive


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """Equation 5: squared errors, with those above zero weighted by `expectile`."""
    return (torch.where(error > 0, expectile, 1 - expectile) * error.square()).mean()


class TwinActionValues(nn.Module):
    """`TwinCritic` for one discrete action."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        encoders = [setup.network.encoder(setup.critic_observation) for _ in range(2)]
        self.twins = nn.ModuleList(Actor(e, QHead(e.size, setup.actions)) for e in encoders)

    def forward(self, observation: Any, action: Tensor) -> Tensor:
        return torch.stack([twin(observation).of(action) for twin in self.twins])


class IQL(Algorithm):
    learns_from = "dataset"
    action_kinds = ("one choice", "bounded numbers", "unbounded numbers")
    takes_masks = goes_online = takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        schedule_steps: Count | None,
        gamma: Fraction,
        tau: Fraction,
        expectile: Annotated[float, Interval(gt=0, lt=1)],
        beta: NonNegative,
        max_weight: Positive,
        warmup_steps: Natural = 1000,
    ) -> None:
        super().__init__(setup)
        self.cadence = Cadence(start=warmup_steps if setup.online else 0)
        self.lr, self.schedule_steps, self.gamma = lr, schedule_steps, gamma
        self.expectile, self.beta, self.max_weight = expectile, beta, max_weight

        actions, encoder = setup.actions, setup.network.encoder(setup.observation)
        head: nn.Module
        self.critic: nn.Module
        if actions.kind == "one choice":
            head, self.critic = CategoricalHead(encoder.size, actions), TwinActionValues(setup)
        else:
            head = GaussianHead(encoder.size, actions, squash=actions.kind == "bounded numbers")
            self.critic = TwinCritic(setup.network, setup.critic_observation, actions.size)
        self.policy = Policy(setup.normalizer, Actor(encoder, head, actions), actions)
        self.value = Critic(setup.network, setup.critic_observation)
        self.target = frozen_copy(self.critic)

        self.learn_critic = Learner(
            "critic",
            self.critic_loss,
            [*self.critic.parameters(), *self.value.parameters()],
            lr,
            targets=[(self.target, self.critic)],
            tau=tau,
        )
        self.learn_actor = Learner("actor", self.actor_loss, self.policy.actor.parameters(), lr)

    def update(self, data: Data, step: int) -> Scalars:
        if self.schedule_steps is not None:
            progress = min((step - 1) / self.schedule_steps, 1)
            self.learn_actor.set_lr(self.lr * (1 + math.cos(math.pi * progress)) / 2)
        batch = data.sample()
        logged: dict[str, Tensor] = self.learn_critic(batch)
        actor: dict[str, Tensor] = self.learn_actor(batch, logged.pop("advantage"))
        return logged | actor

    def critic_loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Equations 5 and 6. It also hands on the advantages, which the actor needs."""
        normalizer, action = self.policy.normalizer, self.policy.actions.encode(batch.action)
        observation = normalizer(batch.observation)
        with torch.no_grad():
            next_value = self.value(normalizer(batch.next_observation))
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
        advantage = self.target(observation, action).amin(0) - self.value(observation)
        value_loss = expectile_loss(advantage, self.expectile)
        q = self.critic(observation, action)
        q_loss = (q - target).square().mean(1).sum()
        logged = {"loss/value": value_loss, "loss/q": q_loss, "train/q": q.mean()}
        return value_loss + q_loss, logged | {"advantage": advantage}

    def actor_loss(
        self, batch: TimeStepBatch, advantage: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 7: cloning, weighted by how much better than usual each action was."""
        weight = (self.beta * advantage).exp().clamp(max=self.max_weight)
        log_prob = self.policy(batch.observation).log_prob(self.policy.actions.encode(batch.action))
        return -(weight * log_prob).mean(), {"train/weight": weight.mean()}
