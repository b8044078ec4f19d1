"""Flow matching (Lipman et al., 2023, arXiv:2210.02747) over chunks of a dataset's actions.

Where the demonstrations do one of several things, it draws one, and not their mean.
"""

from typing import Annotated

import numpy as np
import torch
from annotated_types import Le
from torch import Tensor

from rlx.algorithms import (
    Algorithm,
    Annealed,
    ChunkLength,
    Data,
    HeldOut,
    Indices,
    Learner,
    Scalars,
    Setup,
    as_sequences,
    masked_mean,
    origin_of,
    without_padding,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, FlowHead, FlowPolicy, Policy, averaged_copy
from rlx.ranges import Count, Fraction, NonNegative, Positive, Width


class Flow(Algorithm):
    learns_from = "dataset"
    action_kinds = ("bounded numbers", "unbounded numbers")
    takes_sequences = True
    needs_rewards = False
    policy: FlowPolicy

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        max_grad_norm: Positive | None,
        validation: HeldOut,
        chunk: ChunkLength,
        execute: Count | None,
        relative_to: str | None,
        relative_indices: Indices,
        width: Width,
        blocks: Annotated[Count, Le(1024)],
        flow_steps: Annotated[Count, Le(1000)],
        noise: NonNegative,
        tau: Fraction,
    ) -> None:
        super().__init__(setup)
        self.lr, self.held_out, self.tau, self.takes_chunks_of = lr, validation, tau, chunk

        encoder, actions = setup.network.encoder(setup.observation), setup.actions
        head = FlowHead(encoder.size, (chunk, actions.size), width, blocks, flow_steps)
        self.trained = Policy(setup.normalizer, actor := Actor(encoder, head), actions)
        average, origin = averaged_copy(actor), origin_of(setup, relative_to, relative_indices)
        self.policy = FlowPolicy(
            setup.normalizer, average, actions, chunk, execute, origin, noise=noise
        )
        self.learn = Learner(
            "flow",
            self.loss,
            actor.parameters(),
            lr.at(0),
            max_grad_norm=max_grad_norm,
            targets=[(average, actor)],
            tau=torch.ones(()),
        )

    @property
    def trained_policy(self) -> Policy:
        return self.trained

    def update(self, data: Data, step: int) -> Scalars:
        if not self.learn.steps:
            self.policy.fit(data.sample)
        self.learn.set_lr(self.lr.at(step - 1))
        # Early on the average covers the last tenth of training, so the first weights fade.
        self.learn.tau.fill_(max(self.tau, 10 / (self.learn.steps + 10)))
        batch = as_sequences(data.sample())
        scalars: Scalars = self.learn(batch, *self.drawn(batch, self.rng))
        return scalars

    def validate(self, batch: TimeStepBatch) -> Scalars:
        batch = as_sequences(batch)
        noise, time = self.drawn(batch, np.random.default_rng(0))
        return {"validation/loss": self.error(self.policy.actor, batch, noise, time)}

    def drawn(self, batch: TimeStepBatch, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """For each step, standard normal noise in the shape of a chunk, and a time in [0, 1)."""
        rows, policy = batch.reward.shape, self.policy
        noise = rng.standard_normal((*rows, policy.length, policy.actions.size), dtype=np.float32)
        return self.tensor(noise), self.tensor(rng.random(rows, dtype=np.float32))

    def loss(
        self, batch: TimeStepBatch, noise: Tensor, time: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return self.error(self.trained.actor, batch, noise, time), {}

    def error(self, actor: Actor, batch: TimeStepBatch, noise: Tensor, time: Tensor) -> Tensor:
        """At a point on the line from noise to chunk, the velocity should be chunk - noise."""
        chunk, known = self.policy.targets(batch)
        observation = self.policy.normalizer(batch.observation)
        field = actor(without_padding(observation, batch, actor.encoder))
        velocity = field.velocity(noise.lerp(chunk, time[..., None, None]), time)
        return masked_mean((velocity - (chunk - noise)).square().mean(-1), known)
