"""Dataset aggregation: Ross et al. (2011), arXiv:1011.0686.

The student acts, a teacher says what it would have done, and the student clones all those labels.
"""

from typing import Any

import torch
from torch import Tensor

from rlx.algorithms import (
    Algorithm,
    Annealed,
    Cadence,
    Data,
    Learner,
    Scalars,
    Setup,
    accuracy,
    as_sequences,
    average,
    cloning_head,
    cloning_loss,
    masked_mean,
    without_padding,
)
from rlx.batch import TimeStepBatch
from rlx.networks import Actor, Policy, orthogonal_
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats


class DAgger(Algorithm):
    learns_from = "replay"
    action_kinds = (
        "one choice",
        "several choices",
        "bounded numbers",
        "unbounded numbers",
        "nested parts",
    )
    takes_sequences = trains_memory = takes_masks = takes_privileged = needs_teacher = True
    needs_rewards = False

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        max_grad_norm: Positive | None,
        warmup_steps: Natural,
        update_every: Count,
        gradient_steps: Repeats,
        beta: Fraction,
    ) -> None:
        super().__init__(setup)
        self.lr, self.beta = lr, beta
        self.cadence = Cadence(update_every, warmup_steps, gradient_steps)

        encoder = setup.network.encoder(setup.observation)
        head = cloning_head(encoder.size, setup.actions)
        orthogonal_(encoder, gain=2**0.5)
        orthogonal_(head, gain=0.01)
        self.policy = Policy(setup.normalizer, Actor(encoder, head, setup.actions), setup.actions)
        self.learn = Learner(
            "bc", self.loss, self.policy.actor.parameters(), lr.at(0), max_grad_norm=max_grad_norm
        )

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        label, own = self.ask_teacher(observation), self.step_policy(observation)
        beta = 1.0 if step < self.cadence.start else self.beta
        teacher_acts = self.tensor(self.rng.random((len(label), 1)) < beta)
        return torch.where(teacher_acts, label, own), {"label": label}

    def update(self, data: Data, step: int) -> Scalars:
        self.learn.set_lr(self.lr.at(step))
        steps = range(self.cadence.gradient_steps)
        return average([self.learn(as_sequences(data.sample())) for _ in steps])

    def loss(self, batch: TimeStepBatch) -> tuple[Tensor, dict[str, Tensor]]:
        actor, observation = self.policy.actor, self.policy.normalizer(batch.observation)
        predicted = actor(without_padding(observation, batch, actor.encoder))
        label, mask = batch.extras["label"], batch.extras.get("mask", None)
        return masked_mean(cloning_loss(predicted, label), mask), accuracy(predicted, label, mask)
