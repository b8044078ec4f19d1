"""TD3 with a cloning term: Fujimoto and Gu (2021), arXiv:2106.06860."""

import torch
from torch import Tensor

from rlx.algorithms import Algorithm, Data, Learner, Scalars, Setup, td_target
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, DeterministicHead, Policy, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, NonNegative, Positive


class TD3BC(Algorithm):
    learns_from = "dataset"
    action_kinds = ("bounded numbers",)
    takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        gamma: Fraction,
        tau: Fraction,
        alpha: NonNegative,
        actor_every: Count,
        target_noise: NonNegative,
        target_noise_clip: NonNegative,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.alpha, self.actor_every = gamma, alpha, actor_every
        self.target_noise, self.noise_clip = target_noise, target_noise_clip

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

    def update(self, data: Data, step: int) -> Scalars:
        batch = data.sample()
        noise = self.normal(len(batch), self.policy.actions.size)
        logged: dict[str, Tensor] = self.learn_critic(batch, noise)
        if step % self.actor_every == 0:
            logged |= self.learn_actor(batch)
        return logged

    def critic_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """As in TD3."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            noise = (self.target_noise * noise).clamp(-self.noise_clip, self.noise_clip)
            action = (self.target_actor(following).mode() + noise).clamp(-1, 1)
            next_value = self.target_critic(following, action).amin(0)
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
        q = self.critic(normalizer(batch.observation), self.policy.actions.encode(batch.action))
        return (q - target).square().mean(1).sum(), {"train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Equations 3 and 5: Q at a fixed scale, against the distance from the dataset's action."""
        observation = self.policy.normalizer(batch.observation)
        action = self.policy.actor(observation).mode()
        q = self.critic.first(observation, action)
        cloning = (action - self.policy.actions.encode(batch.action)).square().mean()
        scale = self.alpha / q.detach().abs().mean().clamp(min=1e-8)
        return cloning - scale * q.mean(), {"loss/cloning": cloning}
