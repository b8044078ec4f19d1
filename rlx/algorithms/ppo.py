"""Proximal policy optimisation: Schulman et al. (2017)."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.algorithms import (
    Algorithm,
    Cadence,
    Data,
    Learner,
    Scalars,
    Setup,
    average,
    gae,
    linear_schedule,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, CategoricalHead, DiscreteActions, GaussianHead, Policy, orthogonal_
from rlx.ranges import Count, Fraction, NonNegative, Positive

VALUES_AT_ONCE = 256  # a whole rollout of frames, as floats, is slow to allocate


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """Equation 7, negated to be a loss."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def explained_variance(value: Tensor, target: Tensor) -> Tensor:
    """1 for a perfect critic, 0 for one no better than a constant."""
    spread = target.var(correction=0)
    return torch.where(spread > 0, 1 - (target - value).var(correction=0) / spread, 0.0)


class Samples(NamedTuple):
    observation: Any
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class PPO(Algorithm):
    learns_from = "rollouts"
    action_kinds = ("one choice", "several choices", "bounded numbers", "unbounded numbers")
    clip_now: Tensor

    def __init__(
        self,
        setup: Setup,
        lr: Positive,
        lr_final: NonNegative | None,
        gamma: Fraction,
        gae_lambda: Fraction,
        rollout_steps: Count,
        epochs: Count,
        clip: Positive,
        clip_final: NonNegative | None,
        schedule_steps: Count,
        value_weight: NonNegative,
        entropy_weight: NonNegative,
        max_grad_norm: Positive | None,
        normalize_advantages: bool,
        share_encoder: bool,
        log_std: float,
    ) -> None:
        super().__init__(setup)
        self.lr, self.lr_final, self.clip, self.clip_final = lr, lr_final, clip, clip_final
        self.schedule_steps, self.gamma, self.gae_lambda = schedule_steps, gamma, gae_lambda
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.epochs, self.normalize_advantages = epochs, normalize_advantages
        # Left-over steps are shared out among the minibatches, so that none is tiny.
        rollout = rollout_steps * setup.num_envs
        self.minibatches = max(rollout // setup.batch_size, 1)
        self.cadence = Cadence(every=rollout, gradient_steps=epochs * self.minibatches)

        encoder = setup.network.encoder(setup.observation)
        head = (
            CategoricalHead(encoder.size, setup.actions)
            if isinstance(setup.actions, DiscreteActions)
            else GaussianHead(encoder.size, setup.actions, log_std)
        )
        self.policy = Policy(setup.normalizer, Actor(encoder, head), setup.actions)
        self.value_encoder = None if share_encoder else setup.network.encoder(setup.observation)
        self.value_head = nn.Linear(encoder.size, 1)
        # With a shared CNN, store values while acting, so the update need not compute them again.
        self.values_as_it_acts = share_encoder and setup.has_images and not setup.normalizer_moves
        gains = [
            (encoder, 2**0.5),
            (self.value_encoder, 2**0.5),
            (head, 0.01),
            (self.value_head, 1),
        ]
        for module, gain in gains:
            if module is not None:
                orthogonal_(module, gain)

        self.register_buffer("clip_now", torch.tensor(float(clip)))
        self.learn = Learner(
            "total", self.loss, self.parameters(), lr, eps=1e-5, max_grad_norm=max_grad_norm
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        extras = {}
        if self.values_as_it_acts:
            observation = self.policy.normalizer(observation)
            features = self.policy.actor.encoder(observation)
            distribution = self.policy.actor.head(features)
            action = distribution.sample(self.rng)
            log_prob = distribution.log_prob(action)
            extras["value"] = self.value(observation, features)
        else:
            action, log_prob = self.draw(observation)
        # The env gets the action clipped, but the ratio needs it as it was drawn.
        return action, extras | {"drawn_action": action, "log_prob": log_prob}

    def update(self, data: Data, step: int) -> Scalars:
        began = step - self.cadence.every
        self.learn.set_lr(linear_schedule(self.lr, self.lr_final, self.schedule_steps, began))
        self.clip_now.fill_(linear_schedule(self.clip, self.clip_final, self.schedule_steps, began))

        samples = self.samples(data.rollout())
        orders = [self.rng.permutation(self.cadence.every) for _ in range(self.epochs)]
        minibatches = [part for order in orders for part in np.array_split(order, self.minibatches)]
        rows = []
        for _, alike in groupby(minibatches, len):
            stacked = self.tensor(np.array(list(alike)))
            rows += self.learn.repeat(samples, over=stacked.flatten(), parts=len(stacked))
        value = samples.value_target - samples.advantage
        return average(rows) | {
            "train/explained_variance": explained_variance(value, samples.value_target),
            "train/lr": self.learn.lr,
        }

    @torch.no_grad()
    def samples(self, rollout: TimeStepBatch) -> Samples:
        if (value := rollout.extras.get("value", None)) is None:
            parts = rollout.observation.split(max(VALUES_AT_ONCE // rollout.batch_size[1], 1))
            value = torch.cat([self.value(self.policy.normalizer(part)) for part in parts])
        # Within an episode, a step's next value is the following step's value.
        next_value, unknown = value.roll(-1, 0), rollout.truncated.clone()
        unknown[-1] = True
        next_value[unknown] = self.value(self.policy.normalizer(rollout.next_observation[unknown]))
        reward = self.policy.normalizer.reward(rollout.reward)
        ends = rollout.terminated, rollout.truncated
        advantage = gae(reward, value, next_value, *ends, self.gamma, self.gae_lambda)

        acted = rollout.extras["drawn_action"], rollout.extras["log_prob"]
        fields = (rollout.observation, *acted, advantage, advantage + value)
        return Samples(*(field.flatten(0, 1) for field in fields))

    def value(self, observation: Any, actor_features: Tensor | None = None) -> Tensor:
        if self.value_encoder is not None:
            features = self.value_encoder(observation)
        elif actor_features is None:
            features = self.policy.actor.encoder(observation)
        else:
            features = actor_features
        value: Tensor = self.value_head(features)
        return value.float().squeeze(-1)

    def loss(self, samples: Samples, rows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 9, on the samples at `rows`."""
        observation = self.policy.normalizer(samples.observation[rows])
        features = self.policy.actor.encoder(observation)
        distribution = self.policy.actor.head(features)

        advantage = samples.advantage[rows]
        if self.normalize_advantages and len(rows) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_ratio = distribution.log_prob(samples.action[rows]) - samples.log_prob[rows]
        ratio = log_ratio.exp()

        policy_loss = clipped_surrogate(ratio, advantage, self.clip_now)
        value_loss = (
            (self.value(observation, features) - samples.value_target[rows]).square().mean()
        )
        entropy = distribution.entropy().mean()
        total = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy
        return total, {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "train/entropy": entropy,
            "train/kl": (ratio - 1 - log_ratio).mean(),
            "train/clip_fraction": ((ratio - 1).abs() > self.clip_now).float().mean(),
        }
