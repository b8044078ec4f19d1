"""Twin delayed deterministic policy gradients: Fujimoto et al. (2018), algorithm 1."""

from typing import Any

import torch
from torch import Tensor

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
from rlx.networks import Actor, DeterministicHead, Policy, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, Natural, NonNegative, Positive, Repeats


class TD3(Algorithm):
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
        actor_every: Count,
        exploration_noise: NonNegative,
        target_noise: NonNegative,
        target_noise_clip: NonNegative,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.actor_every, self.exploration_noise = gamma, actor_every, exploration_noise
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps)
        self.random_steps = 0 if setup.pretrained else warmup_steps

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, DeterministicHead(encoder.size, setup.actions))
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.critic = TwinCritic(setup.network, setup.critic_observation, setup.actions.size)
        self.target_actor, self.target_critic = frozen_copy(actor), frozen_copy(self.critic)

        self.learn_critic = Learner("critic", self.critic_loss, self.critic.parameters(), lr)
        targets = [(self.target_actor, actor), (self.target_critic, self.critic)]
        self.learn_actor = Learner(
            "actor", self.actor_loss, actor.parameters(), lr, targets=targets, tau=tau
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        if step < self.random_steps:
            return self.policy.actions.uniform(self.rng, len(observation)), {}
        action = self.step_policy(observation)
        return action + self.exploration_noise * self.normal(*action.shape), {}

    def update(self, data: Data, step: int) -> Scalars:
        rows = []
        for _ in range(self.cadence.gradient_steps):
            batch = data.sample()
            noise = self.normal(len(batch), self.policy.actions.size)
            rows.append(data.prioritize(batch, self.learn_critic(batch, noise)))
            if self.learn_critic.steps % self.actor_every == 0:
                rows[-1] |= self.learn_actor(batch)
        return average(rows)

    def critic_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The squared errors of both critics against the smaller target, at a smoothed action."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            noise = (self.target_noise * noise).clamp(
                -self.target_noise_clip, self.target_noise_clip
            )
            action = (self.target_actor(following).mode() + noise).clamp(-1, 1)
            next_value = self.target_critic(following, action).amin(0)
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
        q = self.critic(normalizer(batch.observation), self.policy.actions.encode(batch.action))
        loss, errors = td_loss(batch, (q - target).square(), q - target)
        return loss, errors | {"train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        observation = self.policy.normalizer(batch.observation)
        return -self.critic.first(observation, self.policy.actor(observation).mode()).mean(), {}
