"""Where an algorithm's data comes from: envs or a dataset, through a buffer and a sampler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm, Scalars
from rlx.algorithms.returns import TD_ERRORS
from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.buffers.mirror import Mirror, is_worth_mirroring
from rlx.buffers.ring import RingBuffer
from rlx.device import indexable
from rlx.errors import RunError
from rlx.networks.augment import Augmenter
from rlx.reproducibility.streams import stream
from rlx.run.experience.source import Source
from rlx.run.parts import Parts
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.tree import Array
from rlx.store.metrics import Meter

OBSERVATIONS = "observation", "next_observation"
Change = Callable[[TimeStepBatch], TimeStepBatch]
"""What the add-ons make of a batch."""


class ChangedRewards:
    """A buffer whose `rewards` are the add-ons', for a sampler that sums those of several steps."""

    def __init__(self, buffer: Buffer, change: Change, device: torch.device) -> None:
        self._buffer, self._change, self._device = buffer, change, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)

    def __len__(self) -> int:
        return len(self._buffer)

    def rewards(self, indices: Array) -> Array:
        steps = self._change(self._buffer.read(indices.ravel()).to(self._device))
        return steps.reward.numpy(force=True).reshape(indices.shape)


class Experience(Source):
    """One algorithm's data. Unless that is one of several, it is the run's source too."""

    buffer: Buffer
    ring: RingBuffer | None = None  # the buffer, if checkpoints must hold its steps
    nbytes: int  # of the steps that it can hold

    def __init__(self, parts: Parts, algorithm: Algorithm, change: Change | None) -> None:
        self._change = change
        self.algorithm, self.sampler, self.device = algorithm, parts.batch, parts.device.torch
        self.rng = stream(parts.own_seed, "batches")
        self._share = parts.rollout_share
        self._augmenter = None
        if parts.augments:
            rng = stream(parts.own_seed, "augment")
            self._augmenter = Augmenter(parts.augment, algorithm.observation, rng)
        leaves = tensor_leaves(algorithm.observation).values()
        self._dtypes = {leaf.dtype for leaf in leaves} | {algorithm.policy.actions.dtype}

    @cached_property
    def _sampled(self) -> Buffer:
        mirrored = is_worth_mirroring(self.buffer, self.device)
        return Mirror(self.buffer, self.device) if mirrored else self.buffer

    def sample(self, count: int = 1) -> TimeStepBatch:
        batch = self._drawn(count).to(self.device)
        if self._change is not None and self.sampler.sums_rewards:
            summed, batch = batch.reward.clone(), self._change(batch)  # each step's was changed
            batch.reward.copy_(summed)
        elif self._change is not None:
            batch = self._change(batch)
        return self._augmented(batch, len(batch.reward))

    def raw_steps(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        """For an add-on, which draws from its own stream, and uniformly."""
        return self._uniform(self._sampled, count, rng)

    def dataset_steps(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        return self.raw_steps(count, rng)

    def raw_rollout(self) -> TimeStepBatch:
        raise RunError("A dataset has no rollouts. Use data.sample().")

    def prioritize(self, batch: TimeStepBatch, scalars: Scalars) -> Scalars:
        if TD_ERRORS not in scalars:
            return scalars
        rest = dict(scalars)
        self.sampler.feedback(batch, torch.as_tensor(rest.pop(TD_ERRORS)))
        return rest

    def rollout(self) -> TimeStepBatch:
        return self.raw_rollout()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with indexable(self._dtypes, self.device):
            yield

    def updates_due(self, before: int, after: int) -> int:
        return self.algorithm.cadence.calls(before // self._share, after // self._share)

    def end_rollout(self, meter: Meter) -> None:
        """Comes before the add-ons' updates."""

    def before_update(self) -> None:
        """Comes after those, and before the algorithm's."""

    def state_dict(self) -> dict[str, Any]:
        augment = {"augment": self._augmenter.rng.bit_generator.state} if self._augmenter else {}
        return {"rng": self.rng.bit_generator.state, **augment}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        if self._augmenter is not None:
            self._augmenter.rng.bit_generator.state = state["augment"]

    def _augmented(self, batch: TimeStepBatch, rows: int) -> TimeStepBatch:
        if self._augmenter is None:
            return batch
        seen = {name: self._augmenter(vars(batch)[name], rows) for name in OBSERVATIONS}
        return batch.unchecked(**vars(batch) | seen)

    def _drawn(self, count: int) -> TimeStepBatch:
        return self.sampler.joined(self._for_sampler(self._sampled), self.rng, count)

    def _for_sampler(self, buffer: Buffer) -> Any:
        if self._change is None or not self.sampler.sums_rewards:
            return buffer
        return ChangedRewards(buffer, self._change, self.device)

    def _uniform(self, buffer: Buffer, count: int, rng: np.random.Generator) -> TimeStepBatch:
        return buffer.read(rng.integers(len(buffer), size=count * self.sampler.size)).to(
            self.device
        )
