"""Behaviour cloning: supervised learning of a dataset's actions (Pomerleau, 1989)."""

from typing import Annotated, Any

import torch
from annotated_types import Interval, Le
from torch import Tensor

from rlx.algorithms import Algorithm, Annealed, Data, Learner, Scalars, Setup
from rlx.batch import EpisodeBatch, TimeStepBatch
from rlx.networks import (
    ActionMap,
    Actor,
    Categorical,
    DeterministicHead,
    Policy,
    Product,
    RandomShift,
    head_for,
    orthogonal_,
)
from rlx.ranges import Natural, Positive

Pixels = Annotated[Natural, Le(4096)]


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    return values.mean() if mask is None else (values * mask).sum() / mask.sum()


def point_head(features: int, actions: ActionMap) -> DeterministicHead:
    return DeterministicHead(features, actions, squash=actions.kind == "bounded numbers")


def cloning_loss(predicted: Any, action: Tensor) -> Tensor:
    """Cross-entropy for choices, squared error in [-1, 1] for numbers, summed over nested parts."""
    if isinstance(predicted, Product):
        return torch.stack([*map(cloning_loss, predicted.parts, predicted.split(action))]).sum(0)
    if isinstance(predicted, Categorical):
        return -predicted.log_prob(action)
    error: Tensor = predicted.mode() - action
    return error.square().mean(-1)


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

    def __init__(
        self,
        setup: Setup,
        lr: Annealed,
        max_grad_norm: Positive | None,
        validation: Annotated[float, Interval(ge=0, lt=1)],
        shift: tuple[Pixels, Pixels],
    ) -> None:
        super().__init__(setup)
        self.lr, self.held_out = lr, validation
        self.shift = RandomShift(setup.observation, shift)

        encoder = setup.network.encoder(setup.observation)
        head = head_for(encoder.size, setup.actions, continuous=point_head)
        orthogonal_(encoder, gain=2**0.5)
        orthogonal_(head, gain=0.01)
        self.policy = Policy(setup.normalizer, Actor(encoder, head, setup.actions), setup.actions)
        self.learn = Learner(
            "bc", self.loss, self.policy.actor.parameters(), lr.at(0), max_grad_norm=max_grad_norm
        )

    def update(self, data: Data, step: int) -> Scalars:
        self.learn.set_lr(self.lr.at(step - 1))
        offsets = self.tensor(self.shift.draw(self.rng))
        scalars: Scalars = self.learn(as_sequences(data.sample()), offsets)
        return scalars

    def validate(self, batch: TimeStepBatch) -> Scalars:
        loss, scalars = self.loss(as_sequences(batch), torch.zeros(2, dtype=torch.int64))
        named = {name.replace("train/", "validation/"): value for name, value in scalars.items()}
        return {"validation/loss": loss, **named}

    def loss(self, batch: TimeStepBatch, offsets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        observation = self.shift(self.policy.normalizer(batch.observation), offsets)
        mask = batch.extras.get("mask", None)
        if mask is not None and self.policy.actor.encoder.has_modes:
            observation = padded_with_real_steps(observation, mask)
        predicted = self.policy.actor(observation)
        action = self.policy.actions.encode(batch.action)
        loss = masked_mean(cloning_loss(predicted, action), mask)
        if not isinstance(predicted, Categorical):
            return loss, {}
        with torch.no_grad():
            accuracy = masked_mean((predicted.mode() == action).all(-1).float(), mask)
        return loss, {"train/accuracy": accuracy}


def as_sequences(batch: TimeStepBatch) -> TimeStepBatch:
    return batch.padded() if isinstance(batch, EpisodeBatch) else batch


def padded_with_real_steps(observation: Any, mask: Tensor) -> Any:
    """The loss ignores padding, but zeros would count in an encoder's batch statistics."""
    is_real = mask.flatten()
    real_rows = (~is_real).argsort(stable=True)
    stand_ins = real_rows[(~is_real).cumsum(0) % is_real.sum()]
    rows = torch.arange(len(is_real), device=mask.device).where(is_real, stand_ins)
    return observation.flatten(0, 1)[rows].unflatten(0, mask.shape)
