"""ReBRAC: Tarasov et al. (2023), arXiv:2305.09836.

It is TD3+BC with deeper networks, LayerNorm in the critics, and a penalty in their target too.
"""

import torch
from torch import Tensor

from rlx.algorithms import Algorithm, Data, Learner, Scalars, Setup, td_target
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, DeterministicHead, Policy, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, NonNegative, Positive


class ReBRAC(Algorithm):
    learns_from = "dataset"
    action_kinds = ("bounded numbers",)
    takes_next_actions = takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        gamma: Fraction,
        tau: Fraction,
        actor_beta: NonNegative,
        critic_beta: NonNegative,
        actor_every: Count,
        target_noise: NonNegative,
        target_noise_clip: NonNegative,
        critic_layer_norm: bool,
    ) -> None:
        super().__init__(setup)
        self.gamma, self.actor_every = gamma, actor_every
        self.actor_beta, self.critic_beta = actor_beta, critic_beta
        self.target_noise, self.noise_clip = target_noise, target_noise_clip

        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, DeterministicHead(encoder.size, setup.actions))
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        self.critic = TwinCritic(
            setup.network,
            setup.critic_observation,
            setup.actions.size,
            layer_norm=critic_layer_norm,
        )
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
        """Equation 4. An episode's last step has no next action, and so no penalty."""
        normalizer, encode = self.policy.normalizer, self.policy.actions.encode
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            noise = (self.target_noise * noise).clamp(-self.noise_clip, self.noise_clip)
            action = (self.target_actor(following).mode() + noise).clamp(-1, 1)
            distance = (action - encode(batch.extras["next_action"])).square().sum(-1)
            penalty = self.critic_beta * torch.where(batch.truncated, 0.0, distance)
            next_value = self.target_critic(following, action).amin(0) - penalty
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
        q = self.critic(normalizer(batch.observation), encode(batch.action))
        return (q - target).square().mean(1).sum(), {"train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 3, with Q at a fixed scale as in TD3+BC."""
        observation = self.policy.normalizer(batch.observation)
        action = self.policy.actor(observation).mode()
        q = self.critic(observation, action).amin(0)
        cloning = (action - self.policy.actions.encode(batch.action)).square().sum(-1).mean()
        scale = q.detach().abs().mean().clamp(min=1e-8)
        return self.actor_beta * cloning - q.mean() / scale, {"loss/cloning": cloning}
