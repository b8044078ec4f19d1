"""The `batch` group's uniform samplers. They keep no state: the random stream is the caller's."""

import copy
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Le

from rlx.algorithms import Algorithm
from rlx.batch import EpisodeBatch, TimeStepBatch
from rlx.buffers.buffer import Buffer
from rlx.errors import ConfigError, RunError
from rlx.ranges import Count, Fraction
from rlx.samplers import Sampler, Setup, beside
from rlx.spec import tree
from rlx.util.schedule import Schedule

BatchSize = Annotated[Count, Le(1_000_000_000)]
Horizon = Annotated[Count, Le(10_000)]


def mixed_samples(
    sampler: Sampler, online: Buffer, prior: Buffer, rng: np.random.Generator, count: int
) -> TimeStepBatch:
    """`count` batches, each with its `offline_share` from `prior`: Ball et al. (2023)."""
    offline = round((sampler.offline_share or 0) * sampler.size)
    sizes = sampler.size - offline, offline
    parts = [
        _resized(sampler, size * count).sample(buffer, rng)
        for buffer, size in zip((online, prior), sizes, strict=True)
    ]
    # What only acting gives, a dataset's steps lack.
    for field in ("info", "extras"):
        given, lacking = (getattr(part, field) for part in parts)
        for path, leaf in tree.walk(given):
            if path not in lacking.keys(include_nested=True):
                blank = math.nan if leaf.is_floating_point() else 0
                lacking[path] = leaf.new_full((len(lacking), *leaf.shape[1:]), blank)
    joined = TimeStepBatch.concatenate(parts)
    if count == 1:
        return joined
    rows = np.split(np.arange(len(joined)), [sizes[0] * count])
    return joined[np.hstack([own.reshape(count, -1) for own in rows]).ravel()]


def _resized(sampler: Sampler, size: int) -> Sampler:
    other = copy.copy(sampler)
    other.size = size
    return other


class SingleRows(Sampler):
    """Each row is drawn alone, so one read will do for several batches."""

    def joined(self, buffer: Buffer, rng: np.random.Generator, count: int) -> TimeStepBatch:
        return (self if count == 1 else _resized(self, count * self.size)).sample(buffer, rng)


@dataclass
class Transitions(SingleRows):
    """Steps drawn uniformly, with replacement."""

    size: BatchSize = 256
    offline_share: Fraction | None = None

    @classmethod
    def suits(cls, algorithm: type[Algorithm], learns_from: str) -> bool:
        return True  # an algorithm that learns from rollouts takes only its size

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        return buffer.read(rng.integers(len(buffer), size=self.size))


@dataclass
class NStep(SingleRows):
    """Up to `n` steps as one: their discounted rewards, and the last one's outcome.

    `extras["discount"]` is gamma to the power of the steps taken.
    """

    sums_rewards = True
    size: BatchSize = 256
    n: Horizon = 3
    gamma: Fraction = 0.99
    offline_share: Fraction | None = None

    def bind(self, setup: Setup) -> None:
        if isinstance(setup.gamma, Schedule):
            raise ConfigError("n-step returns need a fixed algo.gamma. Use batch=transitions.")
        if setup.gamma not in (None, self.gamma):
            raise ConfigError(f"batch.gamma={self.gamma} must equal algo.gamma={setup.gamma}.")

    def numbers_read(self, step: int) -> int:
        return step + 4 * self.n

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        return self.read(buffer, rng.integers(len(buffer), size=self.size))

    def read(self, buffer: Buffer, indices: tree.Array) -> TimeStepBatch:
        window, mask = buffer.windows(indices, self.n)
        batch = buffer.read(window[:, 0], until=window[:, -1])
        rewards = (buffer.rewards(window) * mask * float(self.gamma) ** np.arange(self.n)).sum(1)
        batch.reward.copy_(beside(batch, rewards))
        batch.extras["discount"] = beside(batch, float(self.gamma) ** mask.sum(1)).float()
        return batch


@dataclass
class Slices(Sampler):
    """Runs of up to `length` steps within an episode, with shape (size, length).

    A slice may lie anywhere that covers a step, also partly before or after its episode. So each
    step is in equally many. Zeros follow the real steps, which `extras["mask"]` marks.
    """

    layout = "sequences"
    size: BatchSize = 256
    length: Annotated[Count, Le(100_000)] = 16

    def numbers_read(self, step: int) -> int:
        return step * self.length

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        starts, cut_off = self._places(buffer, rng)
        window, mask = buffer.windows(starts, self.length)
        mask &= np.arange(self.length) < self.length - cut_off[:, None]
        batch = buffer.read(window)
        return batch.masked(beside(batch, mask))

    def _places(self, buffer: Buffer, rng: np.random.Generator) -> tree.Array:
        """Each slice's first real step, and how much of the slice lies before its episode."""
        found = np.empty((2, 0), np.int64)
        while found.shape[1] < self.size:
            tried = rng.integers([[len(buffer)], [self.length]], size=(2, self.size * self.length))
            is_slice = (tried[1] == 0) | (buffer.history(tried[0]) == 0)
            found = np.hstack([found, tried[:, is_slice]])
        return found[:, : self.size]


@dataclass
class Episodes(Sampler):
    """Whole episodes, drawn uniformly."""

    layout = "sequences"
    size: BatchSize = 8

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> EpisodeBatch:
        starts, lengths = buffer.episodes()
        if not len(starts):
            raise RunError("batch=episodes needs a whole episode, but the buffer holds none.")
        chosen = rng.integers(len(starts), size=self.size)
        indices = [starts[k] + buffer.num_envs * np.arange(lengths[k]) for k in chosen]
        steps = buffer.read(np.concatenate(indices))
        return EpisodeBatch.unchecked(
            **vars(steps),
            lengths=beside(steps, lengths[chosen]),
            episode_info=tree.pack({}, (self.size,)),
        )
