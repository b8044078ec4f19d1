"""Policies that predict a chunk of actions at once, and play it from a queue."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.errors import ConfigError, nearest
from rlx.networks.actions import ActionMap, ContinuousActions, DiscreteActions
from rlx.networks.carry import Carry
from rlx.networks.policy import Actor, Policy
from rlx.normalization import Normalizer
from rlx.spec import Spec
from rlx.spec.env_spec import tensor_leaves

SMALLEST_SPREAD, BATCHES_TO_FIT = 0.01, 32


class Origin(nn.Module):
    """The numbers of an observation that actions are relative to, in the policy's units.

    `indices` has a place in the leaf for each element of the action, or None for an absolute one.
    """

    places: Tensor
    is_relative: Tensor

    def __init__(
        self,
        observation: Spec,
        stack: int,
        actions: ActionMap,
        leaf: str,
        indices: Sequence[int | None] | None,
    ) -> None:
        super().__init__()
        specs, key = tensor_leaves(observation), f"algo.relative_to={leaf}"
        paths = {".".join(path) or "observation": path for path in specs}
        if not isinstance(actions, ContinuousActions):
            raise ConfigError(f"{key} needs actions that are numbers in one Box.")
        if (path := paths.get(leaf, paths.get(leaf.removeprefix("observation.")))) is None:
            raise ConfigError(f"{key} is no leaf that the policy sees. {nearest(leaf, paths)}")
        shape = specs[path].shape[stack > 1 :]
        if len(shape) != 1:
            raise ConfigError(f"{key} must be a vector, but has the shape {tuple(shape)}.")
        indices = range(shape[0]) if indices is None else indices
        if len(indices) != actions.size or any((n or 0) >= shape[0] for n in indices):
            raise ConfigError(
                f"{key} has {shape[0]} numbers, and an action has {actions.size}. Give "
                "algo.relative_indices a place in it for each element of the action, counted "
                "from 0, or null for one that is absolute."
            )
        self.path, self.is_stacked, self.actions = path, stack > 1, actions
        places, is_relative = [n or 0 for n in indices], [n is not None for n in indices]
        self.register_buffer("places", torch.tensor(places), persistent=False)
        self.register_buffer("is_relative", torch.tensor(is_relative), persistent=False)

    def forward(self, observation: Any) -> Tensor:
        leaf = observation[self.path] if self.path else observation
        newest = leaf[..., -1, :] if self.is_stacked else leaf
        value: Tensor = newest.float().index_select(-1, self.places)
        return (value - self.actions.center) / self.actions.radius * self.is_relative


class ChunkHead(nn.Module):
    """Gives the distribution of the head that `make` builds, with an axis for a chunk's steps."""

    def __init__(
        self, features: int, actions: ActionMap, length: int, make: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.shape = length, actions.feature_size
        self.steps = nn.Linear(features, length * actions.feature_size)
        self.each = make(actions.feature_size)

    def forward(self, features: Tensor) -> Any:
        return self.each(self.steps(features).unflatten(-1, self.shape))


class ChunkPolicy(Policy):
    """Its actor predicts `length` actions. It plays the first `execute`, and then predicts anew.

    Numbers are predicted less their `origin`, and standardised for each step of the chunk.
    """

    center: Tensor
    spread: Tensor

    def __init__(
        self,
        normalizer: Normalizer,
        actor: Actor,
        actions: ActionMap,
        length: int,
        execute: int | None = None,
        origin: Origin | None = None,
    ) -> None:
        super().__init__(normalizer, actor, actions)
        self.length, self.execute, self.origin = length, execute or length, origin
        if self.execute > length:
            raise ConfigError(f"algo.execute={execute} must not be more than algo.chunk={length}.")
        if actions.mask_path:
            raise ConfigError(
                "A chunk is chosen before its steps' action masks are known. Use algo.chunk=1."
            )
        self.is_standardized = isinstance(actions, ContinuousActions)
        self.register_buffer("center", torch.zeros(length, actions.size))
        self.register_buffer("spread", torch.ones(length, actions.size))

    def targets(self, batch: TimeStepBatch) -> tuple[Tensor, Tensor]:
        """What the actor should predict, (*B, length, size), and which steps of it are known."""
        chunk = self.actions.encode(batch.extras["chunk"])
        if self.origin is not None:
            chunk = chunk - self.origin(batch.observation).unsqueeze(-2)
        if self.is_standardized:
            chunk = (chunk - self.center) / self.spread
        return chunk, batch.extras["chunk_known"]

    @torch.no_grad()
    def fit(self, sample: Callable[[], TimeStepBatch]) -> None:
        """Measures the targets. Relative ones are tiny, and would drown in a flow's noise."""
        if not self.is_standardized:
            return
        is_fitted = self.center.any() | (self.spread != 1).any()  # it came from `init_from`
        batches = [self.targets(sample()) for _ in range(BATCHES_TO_FIT)]
        chunks = torch.cat([chunk.flatten(0, -3) for chunk, _ in batches])
        known = torch.cat([known.flatten(0, -2) for _, known in batches]).unsqueeze(-1)
        count = known.sum(0).clamp(min=1)
        center = (chunks * known).sum(0) / count
        spread = (((chunks - center).square() * known).sum(0) / count).sqrt()
        self.center.copy_(self.center.where(is_fitted, center))
        self.spread.copy_(self.spread.where(is_fitted, spread.clamp(min=SMALLEST_SPREAD)))

    def initial_carry(self, rows: int) -> Carry:
        dtype = torch.int64 if isinstance(self.actions, DiscreteActions) else torch.float32
        return super().initial_carry(rows) | {
            "queue": torch.zeros(rows, self.execute, self.actions.size, dtype=dtype),
            "queued": torch.zeros(rows, dtype=torch.int64),
        }

    def step(
        self, observation: Any, carry: Carry, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Carry]:
        queue, is_empty = carry["queue"], carry["queued"] == 0
        # An exported graph takes the same path at every step.
        predicts = torch.compiler.is_exporting() or bool(is_empty.any())
        if predicts or self.has_memory:
            distribution, carry = self.distribution(observation, carry)
        if predicts:
            chunk, carry = self.choose(distribution, carry, rng)
            chunk = self._as_actions(chunk, observation)[:, : self.execute]
            queue = torch.where(is_empty[:, None, None], chunk, queue)
        queued = torch.where(is_empty, self.execute, carry["queued"]) - 1
        return queue[:, 0], carry | {"queue": queue.roll(-1, 1), "queued": queued}

    def choose(
        self, distribution: Any, carry: Carry, rng: np.random.Generator | None
    ) -> tuple[Tensor, Carry]:
        """A chunk for every row. Only the rows whose queue is empty will take theirs."""
        return distribution.mode() if rng is None else distribution.sample(rng), carry

    def overruled(self, carry: Carry) -> Carry:
        return carry | {"queued": torch.zeros_like(carry["queued"])}

    def _as_actions(self, chunk: Tensor, observation: Any) -> Tensor:
        if self.is_standardized:
            chunk = chunk * self.spread + self.center
        return chunk if self.origin is None else chunk + self.origin(observation).unsqueeze(-2)
