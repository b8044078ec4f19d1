"""Behaviour cloning: supervised learning of a dataset's actions (Pomerleau, 1989)."""

from functools import partial
from typing import Annotated

import torch
from annotated_types import Le
from torch import Tensor

from rlx.algorithms import (
    Algorithm,
    Annealed,
    ChunkLength,
    ConfigError,
    Data,
    HeldOut,
    Indices,
    Learner,
    Scalars,
    Setup,
    accuracy,
    as_sequences,
    cloning_head,
    cloning_loss,
    masked_mean,
    origin_of,
    without_padding,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, ChunkHead, ChunkPolicy, Policy, RandomShift, orthogonal_
from rlx.ranges import Count, Natural, Positive

Pixels = Annotated[Natural, Le(4096)]


class BC(Algorithm):
    learns_from = "dataset"
    action_kinds = (
        "one choice",
        "several choices",
        "bounded numbers",
        "unbounded numbers",
        "nested parts",
    )
    takes_sequences = takes_masks = True
    needs_rewards = False

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        max_grad_norm: Positive | None,
        validation: HeldOut,
        shift: tuple[Pixels, Pixels],
        chunk: ChunkLength = 1,
        execute: Count | None = None,
        relative_to: str | None = None,
        relative_indices: Indices = None,
    ) -> None:
        super().__init__(setup)
        self.lr, self.held_out = lr, validation
        self.shift = RandomShift(setup.observation, shift)

        encoder, actions = setup.network.encoder(setup.observation), setup.actions
        origin = origin_of(setup, relative_to, relative_indices)
        if chunk == 1 and origin is None:
            if execute not in (None, 1):
                raise ConfigError(f"algo.execute={execute} needs an algo.chunk of at least that.")
            head = last = cloning_head(encoder.size, actions)
            self.policy = Policy(setup.normalizer, Actor(encoder, head, actions), actions)
        else:
            each = partial(cloning_head, actions=actions, squash=False)
            head = ChunkHead(encoder.size, actions, chunk, each)
            orthogonal_(head.each, gain=1)
            actor, last, self.takes_chunks_of = Actor(encoder, head), head.steps, chunk
            self.policy = ChunkPolicy(setup.normalizer, actor, actions, chunk, execute, origin)
        orthogonal_(encoder, gain=2**0.5)
        orthogonal_(last, gain=0.01)
        self.learn = Learner(
            "bc", self.loss, self.policy.actor.parameters(), lr.at(0), max_grad_norm=max_grad_norm
        )

    def update(self, data: Data, step: int) -> Scalars:
        if isinstance(self.policy, ChunkPolicy) and not self.learn.steps:
            self.policy.fit(data.sample)
        self.learn.set_lr(self.lr.at(step - 1))
        offsets = self.tensor(self.shift.draw(self.rng))
        scalars: Scalars = self.learn(as_sequences(data.sample()), offsets)
        return scalars

    def validate(self, batch: TimeStepBatch) -> Scalars:
        loss, scalars = self.loss(as_sequences(batch), torch.zeros(2, dtype=torch.int64))
        named = {name.replace("train/", "validation/"): value for name, value in scalars.items()}
        return {"validation/loss": loss, **named}

    def loss(self, batch: TimeStepBatch, offsets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        policy = self.policy
        observation = self.shift(policy.normalizer(batch.observation), offsets)
        predicted = policy.actor(without_padding(observation, batch, policy.actor.encoder))
        if isinstance(policy, ChunkPolicy):
            action, mask = policy.targets(batch)
        else:
            action, mask = policy.actions.encode(batch.action), batch.extras.get("mask", None)
        return masked_mean(cloning_loss(predicted, action), mask), accuracy(predicted, action, mask)
