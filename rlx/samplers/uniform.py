"""The `batch` group's uniform samplers. They keep no state: the random stream is the caller's."""

import copy
import math
from typing import Literal, Protocol

import numpy as np
import torch

from rlx.batch import EpisodeBatch, TimeStepBatch
from rlx.buffers.buffer import Buffer
from rlx.device import sent
from rlx.errors import RunError
from rlx.ranges import Count, Fraction
from rlx.spec import tree


class Sampler(Protocol):
    size: int

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch: ...


def layout_of(sampler: Sampler) -> Literal["steps", "sequences"]:
    """A sampler gives single steps unless it says `layout = "sequences"`."""
    return getattr(sampler, "layout", "steps")


def joined_samples(
    sampler: Sampler, buffer: Buffer, rng: np.random.Generator, count: int
) -> TimeStepBatch:
    """`count` batches, one after the other."""
    if count == 1:
        return sampler.sample(buffer, rng)
    if type(sampler) in (Transitions, NStep):  # each row is drawn alone, so one read will do
        larger = copy.copy(sampler)
        larger.size *= count
        return larger.sample(buffer, rng)
    batches = [sampler.sample(buffer, rng) for _ in range(count)]
    return type(batches[0]).concatenate(batches)


def mixed_samples(
    sampler: Sampler, online: Buffer, prior: Buffer, rng: np.random.Generator, count: int
) -> TimeStepBatch:
    """`count` batches, each with its `offline_share` from `prior`: Ball et al. (2023)."""
    offline = round(vars(sampler)["offline_share"] * sampler.size)
    sizes, parts = (sampler.size - offline, offline), []
    for buffer, size in zip((online, prior), sizes, strict=True):
        own = copy.copy(sampler)
        own.size = size * count
        parts.append(own.sample(buffer, rng))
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


def beside(batch: TimeStepBatch, values: tree.Array) -> torch.Tensor:
    return sent(torch.from_numpy(values), batch.reward.device)


class Transitions:
    """Steps drawn uniformly, with replacement."""

    def __init__(self, size: Count = 256, offline_share: Fraction | None = None) -> None:
        self.size, self.offline_share = size, offline_share

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        return buffer.read(rng.integers(len(buffer), size=self.size))


class NStep:
    """Up to `n` steps as one: their discounted rewards, and the last one's outcome.

    `extras["discount"]` is gamma to the power of the steps taken.
    """

    def __init__(
        self,
        size: Count = 256,
        n: Count = 3,
        gamma: Fraction = 0.99,
        offline_share: Fraction | None = None,
    ) -> None:
        self.offline_share = offline_share
        self.size, self.n, self.gamma = size, n, float(gamma)

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> TimeStepBatch:
        return self.read(buffer, rng.integers(len(buffer), size=self.size))

    def read(self, buffer: Buffer, indices: tree.Array) -> TimeStepBatch:
        window, mask = buffer.windows(indices, self.n)
        batch = buffer.read(window[:, 0], until=window[:, -1])
        rewards = (buffer.rewards(window) * mask * self.gamma ** np.arange(self.n)).sum(1)
        batch.reward.copy_(beside(batch, rewards))
        batch.extras["discount"] = beside(batch, self.gamma ** mask.sum(1)).float()
        return batch


class Slices:
    """Runs of up to `length` steps within an episode, with shape (size, length).

    A slice may lie anywhere that covers a step, also partly before or after its episode. So each
    step is in equally many. Zeros follow the real steps, which `extras["mask"]` marks.
    """

    layout = "sequences"

    def __init__(self, size: Count = 256, length: Count = 16) -> None:
        self.size, self.length = size, length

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


class Episodes:
    """Whole episodes, drawn uniformly."""

    layout = "sequences"

    def __init__(self, size: Count = 8) -> None:
        self.size = size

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
