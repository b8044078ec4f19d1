"""Conservative Q-learning, CQL(H): Kumar et al. (2020), arXiv:2006.04779.

For one discrete action it builds on double DQN, and for continuous ones on SAC. Unlike the paper
it bootstraps from the policy's mode, and has no Lagrange form and no cloning warm-up.
"""

import math
from typing import Annotated

import torch
from annotated_types import Le
from torch import Tensor, nn
from torch.nn import functional

from rlx.algorithms import Algorithm, ConfigError, Data, Learner, Scalars, Setup, td_target
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, QHead, SquashedGaussianHead, TwinCritic, frozen_copy
from rlx.ranges import Count, Fraction, NonNegative, Positive


class CQL(Algorithm):
    learns_from = "dataset"
    action_kinds = ("one choice", "bounded numbers")
    takes_masks = takes_privileged = True

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        gamma: Fraction,
        alpha: NonNegative,
        target_every: Count,
        tau: Fraction,
        actor_lr: Positive,
        action_samples: Annotated[Count, Le(10_000)],
    ) -> None:
        super().__init__(setup)
        self.gamma, self.alpha, self.action_samples = gamma, alpha, action_samples
        self.discrete, self.target_every = setup.actions.kind == "one choice", target_every
        if self.discrete and setup.privileged is not None:
            raise ConfigError("Discrete CQL acts by its critic, so it takes no spec.privileged.")

        encoder = setup.network.encoder(setup.observation)
        head = (QHead if self.discrete else SquashedGaussianHead)(encoder.size, setup.actions)
        actor = Actor(encoder, head, setup.actions)
        self.policy = Policy(setup.normalizer, actor, setup.actions)
        critic: nn.Module = actor
        if not self.discrete:
            critic = self.critic = TwinCritic(
                setup.network, setup.critic_observation, setup.actions.size
            )
            self.log_temperature = nn.Parameter(torch.zeros(()))
            weights = [*actor.parameters(), self.log_temperature]
            self.learn_actor = Learner("actor", self.actor_loss, weights, actor_lr)
        self.target = frozen_copy(critic)
        loss = self.discrete_loss if self.discrete else self.continuous_loss
        targets = [] if self.discrete else [(self.target, critic)]
        self.learn_critic = Learner(
            "critic", loss, critic.parameters(), lr, targets=targets, tau=tau
        )

    def update(self, data: Data, step: int) -> Scalars:
        batch, actions, samples = data.sample(), self.policy.actions, self.action_samples
        if self.discrete:
            logged = self.learn_critic(batch)
            if self.learn_critic.steps % self.target_every == 0:
                self.target.load_state_dict(self.policy.actor.state_dict())
            return dict(logged)
        noise = self.normal(2, samples, len(batch), actions.size)
        uniform = self.tensor(self.rng.uniform(-1, 1, noise.shape[1:]).astype("float32"))
        logged = self.learn_critic(batch, noise, uniform)
        return dict(logged | self.learn_actor(batch, self.normal(len(batch), actions.size)))

    def discrete_loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 4, with a Huber loss for its Bellman term."""
        normalizer = self.policy.normalizer
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            next_value = self.target(following).of(self.policy.actor(following).mode())
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
        values = self.policy(batch.observation)
        q = values.of(self.policy.actions.encode(batch.action))
        gap = (values.values.logsumexp(-1) - q).mean()
        loss = functional.huber_loss(q, target) + self.alpha * gap
        return loss, {"loss/conservative": gap, "train/q": q.mean()}

    def continuous_loss(
        self, batch: TimeStepBatch, noise: Tensor, uniform: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 4 for both critics. The log-sum-exp is estimated as in appendix F, from actions
        of the policy at this state and the next, and from `uniform` ones."""
        normalizer, actor = self.policy.normalizer, self.policy.actor
        observation = normalizer(batch.observation)
        with torch.no_grad():
            following = normalizer(batch.next_observation)
            next_policy = actor(following)
            next_value = self.target(following, next_policy.mode()).amin(0)
            target = td_target(batch, normalizer.reward(batch.reward), next_value, self.gamma)
            here, log_here = actor(observation).reparameterized(noise[0])
            there, log_there = next_policy.reparameterized(noise[1])
            log_uniform = torch.full_like(log_here, -math.log(2) * uniform.shape[-1])
            proposals = torch.cat([here, there, uniform])
            log_density = torch.cat([log_here, log_there, log_uniform])

        q = self.critic(observation, self.policy.actions.encode(batch.action))
        proposed = self.critic(observation.expand(len(proposals), *observation.shape), proposals)
        soft_maximum = (proposed - log_density).logsumexp(1) - math.log(len(proposals))
        gap = (soft_maximum - q).mean(1).sum()
        loss = (q - target).square().mean(1).sum() + self.alpha * gap
        return loss, {"loss/conservative": gap, "train/q": q.mean()}

    def actor_loss(self, batch: TimeStepBatch, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """As in SAC, with the temperature tuned to an entropy of -1 for each element."""
        observation = self.policy.normalizer(batch.observation)
        action, log_prob = self.policy.actor(observation).reparameterized(noise)
        temperature, entropy = self.log_temperature.detach().exp(), -log_prob.detach().mean()
        loss = (temperature * log_prob - self.critic(observation, action).amin(0)).mean()
        loss = loss + self.log_temperature * (entropy + noise.shape[-1])
        return loss, {"train/entropy": entropy, "train/temperature": temperature}
