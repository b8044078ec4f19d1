"""Proximal policy optimisation: Schulman et al. (2017)."""

from functools import partial
from itertools import groupby
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from annotated_types import Le
from torch import Tensor, nn

from rlx.algorithms import (
    Algorithm,
    Annealed,
    Cadence,
    ConfigError,
    Data,
    Learner,
    Scalars,
    Setup,
    average,
    gae,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, GaussianHead, Policy, head_for, orthogonal_
from rlx.ranges import Count, Fraction, NonNegative, Positive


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
    memory: Any = None  # before each step, (..., encoders, size): the actor's, then the critic's
    first: Any = None  # whether the step began an episode


class PPO(Algorithm):
    learns_from = "rollouts"
    action_kinds = (
        "one choice",
        "several choices",
        "bounded numbers",
        "unbounded numbers",
        "nested parts",
    )
    takes_masks = trains_memory = takes_privileged = True
    clip_now: Tensor

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        gamma: Fraction,
        gae_lambda: Fraction,
        rollout_steps: Count,
        epochs: Annotated[Count, Le(10_000)],
        clip: Annealed,
        value_weight: NonNegative,
        entropy_weight: NonNegative,
        max_grad_norm: Positive | None,
        normalize_advantages: bool,
        share_encoder: bool,
        log_std: float,
        sequence_length: Annotated[Count, Le(100_000)] = 16,
    ) -> None:
        super().__init__(setup)
        self.lr, self.clip, self.gamma, self.gae_lambda = lr, clip, gamma, gae_lambda
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.epochs, self.normalize_advantages = epochs, normalize_advantages

        encoder = setup.network.encoder(setup.observation)
        head = head_for(encoder.size, setup.actions, partial(GaussianHead, log_std=log_std))
        self.policy = Policy(setup.normalizer, Actor(encoder, head, setup.actions), setup.actions)
        if share_encoder and setup.privileged is not None:
            raise ConfigError("For spec.privileged, PPO needs algo.share_encoder=false.")
        self.value_encoder = (
            None if share_encoder else setup.network.encoder(setup.critic_observation)
        )
        self.value_head = nn.Linear((self.value_encoder or encoder).size, 1)
        # With a shared CNN, store values while acting, so the update need not compute them again.
        self.values_as_it_acts = share_encoder and setup.has_images and not setup.normalizer_moves
        # Values are computed in parts, whose activations stay in the cache.
        self.values_at_once = 256 if setup.has_images else 4096
        gains = [
            (encoder, 2**0.5),
            (self.value_encoder, 2**0.5),
            (head, 0.01),
            (self.value_head, 1),
        ]
        for module, gain in gains:
            if module is not None:
                orthogonal_(module, gain)

        # A minibatch is made of sequences. Without memory, each is one step long.
        self.recurrent, self.num_envs = encoder.recurrent, setup.num_envs
        self.length = min(sequence_length, rollout_steps) if self.recurrent else 1
        sequences = -(-rollout_steps // self.length) * self.num_envs
        # Left-over sequences are shared out among the minibatches, so that none is tiny.
        self.minibatches = max(sequences // max(setup.batch_size // self.length, 1), 1)
        self.cadence = Cadence(
            rollout_steps * self.num_envs, gradient_steps=epochs * self.minibatches
        )
        if self.recurrent and not share_encoder:
            self.carry.add({"value_memory": torch.zeros(self.num_envs, encoder.memory_size)})

        self.register_buffer("clip_now", torch.tensor(clip.at(0)))
        self.learn = Learner(
            "total", self.loss, self.parameters(), lr.at(0), eps=1e-5, max_grad_norm=max_grad_norm
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        if self.recurrent or self.values_as_it_acts:
            acting = self.with_memory if self.recurrent else self.with_value
            distribution, extras = acting(observation)
            action = distribution.sample(self.rng)
            log_prob = distribution.log_prob(action)
        else:
            (action, log_prob), extras = self.draw(observation), {}
        # The env gets the action clipped, but the ratio needs it as it was drawn.
        return action, extras | {"drawn_action": action, "log_prob": log_prob}

    def with_memory(self, observation: Any) -> tuple[Any, dict[str, Tensor]]:
        before = self.carry.now()
        distribution, carry = self.policy.distribution(observation, before)
        memories = [before["memory"]]
        if self.value_encoder is not None:
            memories.append(before["value_memory"])
            seen = self.policy.normalizer(observation)
            _, carry["value_memory"] = self.value_encoder.step(seen, memories[-1])
        self.carry.keep(carry)
        return distribution, {"memory": torch.stack(memories, 1)}

    def with_value(self, observation: Any) -> tuple[Any, dict[str, Tensor]]:
        observation = self.policy.normalizer(observation)
        features = self.policy.actor.encoder(observation)
        value = self.value(observation, features)
        return self.policy.actor.distribution(features, observation), {"value": value}

    def update(self, data: Data, step: int) -> Scalars:
        began = self.rollout_began(step)
        self.learn.set_lr(self.lr.at(began))
        self.clip_now.fill_(self.clip.at(began))

        samples = self.samples(data.rollout())
        orders = [self.rng.permutation(self.starts()) for _ in range(self.epochs)]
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

    def starts(self) -> np.ndarray:
        """The sample at which each sequence starts. An env's last two may overlap."""
        steps = self.cadence.every // self.num_envs
        times = np.arange(0, steps, self.length).clip(max=steps - self.length)
        return np.ravel(times[:, None] * self.num_envs + np.arange(self.num_envs))

    @torch.no_grad()
    def samples(self, rollout: TimeStepBatch) -> Samples:
        # Within an episode, a step's next value is the following step's value.
        unknown = rollout.truncated.clone()
        unknown[-1] = True
        if self.recurrent:
            value, bootstrap = self.values_with_memory(rollout, unknown)
        else:
            value, bootstrap = self.values(rollout, unknown)
        next_value = value.roll(-1, 0)
        next_value[unknown] = bootstrap
        reward = self.policy.normalizer.reward(rollout.reward)
        ends = rollout.terminated, rollout.truncated
        advantage = gae(reward, value, next_value, *ends, self.gamma, self.gae_lambda)

        acted = rollout.extras["drawn_action"], rollout.extras["log_prob"]
        fields: tuple[Any, ...] = (rollout.observation, *acted, advantage, advantage + value)
        if self.recurrent:
            first = (rollout.terminated | rollout.truncated).roll(1, 0)
            first[0] = False  # its memory has been zeroed already
            fields += (rollout.extras["memory"], first)
        return Samples(*(field.flatten(0, 1) for field in fields))

    def values(self, rollout: TimeStepBatch, unknown: Tensor) -> tuple[Tensor, Tensor]:
        """Of every observation, and of the next observations at `unknown`."""
        if (value := rollout.extras.get("value", None)) is None:
            parts = rollout.observation.split(max(self.values_at_once // self.num_envs, 1))
            value = torch.cat([self.value(self.policy.normalizer(part)) for part in parts])
        return value, self.value(self.policy.normalizer(rollout.next_observation[unknown]))

    def values_with_memory(self, rollout: TimeStepBatch, unknown: Tensor) -> tuple[Tensor, Tensor]:
        """A timeout's last observation is valued with the memory of the episode that it ends."""
        normalizer = self.policy.normalizer
        seen, memory = rollout.observation.flatten(0, 1), rollout.extras["memory"].flatten(0, 1)
        parts = zip(*(each.split(self.values_at_once) for each in (seen, memory)), strict=True)
        recalled = [self.recall(normalizer(part), before) for part, before in parts]
        value, after = (torch.cat(each) for each in zip(*recalled, strict=True))
        last = normalizer(rollout.next_observation[unknown])
        return value.view(unknown.shape), self.recall(last, after[unknown.flatten()])[0]

    def recall(self, observation: Any, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step with memory: the value, and the next memory."""
        encoders = filter(None, (self.policy.actor.encoder, self.value_encoder))
        stepped = [encoder.step(observation, memory[:, n]) for n, encoder in enumerate(encoders)]
        features, memories = zip(*stepped, strict=True)
        return self.value_head(features[-1]).squeeze(-1), torch.stack(memories, 1)

    def value(
        self, observation: Any, actor_features: Tensor | None = None, *past: Tensor
    ) -> Tensor:
        if self.value_encoder is not None:
            features = self.value_encoder.unroll(observation, *past)
        elif actor_features is None:
            features = self.policy.actor.encoder(observation)
        else:
            features = actor_features
        value: Tensor = self.value_head(features)
        return value.float().squeeze(-1)

    def loss(self, samples: Samples, rows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 9, on the sequences that start at `rows`."""
        actors_past: tuple[Tensor, ...] = ()
        critics_past: tuple[Tensor, ...] = ()
        if self.recurrent:
            memory = samples.memory[rows]
            rows = rows[:, None] + self.num_envs * torch.arange(self.length, device=rows.device)
            actors_past, critics_past = ((memory[:, n], samples.first[rows]) for n in (0, -1))
        observation = self.policy.normalizer(samples.observation[rows])
        features = self.policy.actor.encoder.unroll(observation, *actors_past)
        distribution = self.policy.actor.distribution(features, observation)
        value = self.value(observation, features, *critics_past)

        advantage = samples.advantage[rows]
        if self.normalize_advantages and rows.numel() > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_ratio = distribution.log_prob(samples.action[rows]) - samples.log_prob[rows]
        ratio = log_ratio.exp()

        policy_loss = clipped_surrogate(ratio, advantage, self.clip_now)
        value_loss = (value - samples.value_target[rows]).square().mean()
        entropy = distribution.entropy().mean()
        total = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy
        return total, {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "train/entropy": entropy,
            "train/kl": (ratio - 1 - log_ratio).mean(),
            "train/clip_fraction": ((ratio - 1).abs() > self.clip_now).float().mean(),
        }
