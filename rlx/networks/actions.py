"""The map between an env's actions and a policy's, which are always a flat vector."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlx.device import sent
from rlx.errors import ConfigError
from rlx.spec import Spec, Unbounded, tree
from rlx.spec.leaves import TensorSpec
from rlx.spec.tree import Array, Leaves

ActionKind = Literal[
    "one choice", "several choices", "bounded numbers", "unbounded numbers", "nested parts"
]
MOST_CHOICES = 100_000


class ActionMap(nn.Module, ABC):
    kind: ActionKind
    mask_path: tree.Path | None = None  # the observation's leaf that marks the legal actions

    def __init__(self, spec: TensorSpec) -> None:
        super().__init__()
        self.shape, self.dtype, self.size = tuple(spec.shape), spec.dtype, spec.shape.numel()
        self._numpy_dtype = spec.numpy_dtype
        self._arrays: dict[str, Array] = {}

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @staticmethod
    def of(spec: Spec, mask_path: tree.Path | None = None) -> "ActionMap":
        leaves = [leaf for _, leaf in spec.leaves()]
        if not (leaves and all(isinstance(leaf, TensorSpec) for leaf in leaves)):
            raise ConfigError(
                f"The actions are {spec!r}, but every algorithm needs Box, Discrete, MultiDiscrete "
                "or MultiBinary leaves. Add a wrapper that offers the policy these."
            )
        if not isinstance(spec, TensorSpec):
            return NestedActions(spec)
        if spec.dtype.is_floating_point:
            return ContinuousActions(spec)
        return DiscreteActions(spec, mask_path)

    @abstractmethod
    def encode(self, action: Any) -> Tensor:
        """From the env's (*B, *shape) to the policy's (*B, size)."""

    @abstractmethod
    def decode(self, action: Tensor) -> Any:
        """From the policy's (*B, size) to the env's (*B, *shape), within the spec."""

    @abstractmethod
    def for_env(self, action: Array) -> Array | Leaves:
        """`decode` in NumPy, which takes a fraction of the time for one step."""

    @abstractmethod
    def uniform(self, rng: np.random.Generator, rows: int, observation: Any = None) -> Tensor:
        """Random actions of the policy's, (rows, size). With masks, it needs their observations."""

    def features(self, action: Tensor) -> Tensor:
        """The policy's actions as a network's input, with choices as one-hot vectors."""
        return action

    @property
    def feature_size(self) -> int:
        return self.features(self.uniform(np.random.default_rng(0), 1)).shape[-1]

    def _flat(self, action: Tensor) -> Tensor:
        return action.reshape(*action.shape[: action.ndim - len(self.shape)], self.size)

    def _shaped(self, action: Tensor) -> Tensor:
        if len(self.shape) != 1:
            action = action.reshape(action.shape[:-1] + self.shape)
        return action if action.dtype == self.dtype else action.to(self.dtype)

    def _shaped_array(self, action: Array) -> Array:
        return action.reshape(action.shape[:-1] + self.shape).astype(self._numpy_dtype)

    def _constant(self, name: str, values: Array, dtype: torch.dtype) -> None:
        self.register_buffer(name, torch.tensor(values.reshape(-1), dtype=dtype), persistent=False)
        self._arrays[name] = self.get_buffer(name).numpy()


class DiscreteActions(ActionMap):
    """Categorical, binary and integer actions. The policy counts each choice from zero."""

    start: Tensor
    last: Tensor
    flag_places: Tensor

    def __init__(self, spec: TensorSpec, mask_path: tree.Path | None = None) -> None:
        super().__init__(spec)
        counts = spec.highest.astype(float) - spec.lowest.astype(float) + 1
        if counts.max() > MOST_CHOICES:
            raise ConfigError(
                f"The actions are {spec!r}, which is more than {MOST_CHOICES:,} choices. "
                "If they are meant as continuous, give them a float dtype."
            )
        self.counts = counts.astype(np.int64).reshape(-1)
        self._most_choices = int(self.counts.max())
        self.kind = "one choice" if self.size == 1 else "several choices"
        self._constant("start", spec.lowest.astype(np.int64), torch.int64)
        self._constant("last", self.counts - 1, torch.int64)
        self.mask_path = mask_path
        if mask_path is not None:
            # An element with fewer choices than others is padded with its last.
            within = np.minimum(np.arange(self.counts.max()), self.counts[:, None] - 1)
            firsts = self.counts.cumsum() - self.counts
            self._constant("flag_places", within + firsts[:, None], torch.int64)

    def legal(self, observation: Any, batch_axes: int) -> Tensor:
        """(*B, size, choices). Where the mask allows nothing, as in padding, all is legal."""
        mask = observation[self.mask_path]
        if mask.is_floating_point():
            raise ConfigError("The normalisation must leave the action mask as it is.")
        newest = (mask if mask.ndim == batch_axes + 1 else mask[..., -1, :]).bool()
        legal: Tensor = newest.index_select(-1, self.flag_places).unflatten(-1, (self.size, -1))
        return legal | ~legal.any(-1, keepdim=True)

    def encode(self, action: Tensor) -> Tensor:
        # The zeros that pad a sequence may lie outside the range.
        return (self._flat(action).long() - self.start).clamp(min=0).minimum(self.last)

    def decode(self, action: Tensor) -> Tensor:
        return self._shaped(action + self.start)

    def features(self, action: Tensor) -> Tensor:
        return functional.one_hot(action, self._most_choices).flatten(-2).float()

    def for_env(self, action: Array) -> Array:
        return self._shaped_array(action + self._arrays["start"])

    def uniform(self, rng: np.random.Generator, rows: int, observation: Any = None) -> Tensor:
        if self.mask_path is None or observation is None:
            choices = rng.integers(self.counts, size=(rows, self.size))
        else:
            legal = tree.to_array(self.legal(observation, 1))
            legal &= np.arange(legal.shape[-1]) < self.counts[:, None]
            choices = (rng.random(legal.shape) + legal).argmax(-1)
        return sent(torch.from_numpy(choices), self.start.device)


class ContinuousActions(ActionMap):
    """The policy's [-1, 1] spans the bounds. An element without both bounds is not rescaled."""

    center: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, spec: TensorSpec) -> None:
        super().__init__(spec)
        bounded = np.isfinite(spec.lowest) & np.isfinite(spec.highest)
        low = np.where(bounded, spec.lowest, -1).astype(float)
        high = np.where(bounded, spec.highest, 1).astype(float)
        self.kind = "bounded numbers" if bounded.all() else "unbounded numbers"
        self._constant("center", np.asarray((high + low) / 2), torch.float32)
        self._constant("radius", np.where(high > low, (high - low) / 2, 1), torch.float32)
        self._constant("low", spec.lowest, torch.float32)
        self._constant("high", spec.highest, torch.float32)

    def encode(self, action: Tensor) -> Tensor:
        return (self._flat(action).float() - self.center) / self.radius

    def decode(self, action: Tensor) -> Tensor:
        return self._shaped(self.center.addcmul(action, self.radius).clamp(self.low, self.high))

    def for_env(self, action: Array) -> Array:
        arrays = self._arrays
        scaled = arrays["center"] + action * arrays["radius"]
        return self._shaped_array(np.minimum(np.maximum(scaled, arrays["low"]), arrays["high"]))

    def uniform(self, rng: np.random.Generator, rows: int, observation: Any = None) -> Tensor:
        values = rng.uniform(-1, 1, (rows, self.size)).astype(np.float32)
        return sent(torch.from_numpy(values), self.center.device)


class NestedActions(ActionMap):
    """Dict and Tuple actions. The policy's vector joins the leaves', with choices as floats."""

    kind = "nested parts"

    def __init__(self, spec: Spec) -> None:
        super().__init__(Unbounded(sum(leaf.shape.numel() for _, leaf in spec.leaves())))
        self.paths = [path for path, _ in spec.leaves()]
        self.parts: Any = nn.ModuleList(ActionMap.of(leaf) for _, leaf in spec.leaves())

    def split(self, action: Tensor) -> list[Tensor]:
        pieces = action.split([part.size for part in self.parts], -1)
        return [
            piece.long() if isinstance(part, DiscreteActions) else piece
            for part, piece in zip(self.parts, pieces, strict=True)
        ]

    def encode(self, action: Any) -> Tensor:
        leaves = zip(self.paths, self.parts, strict=True)
        return torch.cat([part.encode(action[path]).float() for path, part in leaves], -1)

    def decode(self, action: Tensor) -> Any:
        leaves = zip(self.paths, self.parts, self.split(action), strict=True)
        # Without a batch size, which an export would take for a constant.
        return tree.nest({path: part.decode(piece) for path, part, piece in leaves}, ())

    def features(self, action: Tensor) -> Tensor:
        pieces = zip(self.parts, self.split(action), strict=True)
        return torch.cat([part.features(piece) for part, piece in pieces], -1)

    def for_env(self, action: Array) -> Leaves:
        leaves = zip(self.paths, self.parts, self.split(torch.from_numpy(action)), strict=True)
        return {path: part.for_env(piece.numpy()) for path, part, piece in leaves}

    def uniform(self, rng: np.random.Generator, rows: int, observation: Any = None) -> Tensor:
        return torch.cat([part.uniform(rng, rows).float() for part in self.parts], -1)
