"""The map between an env's actions and a policy's, which are always a flat vector."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlx.errors import ConfigError
from rlx.spec import Spec
from rlx.spec.leaves import TensorSpec
from rlx.spec.tree import Array

ActionKind = Literal["one choice", "several choices", "bounded numbers", "unbounded numbers"]
MOST_CHOICES = 100_000


class ActionMap(nn.Module, ABC):
    kind: ActionKind

    def __init__(self, spec: TensorSpec) -> None:
        super().__init__()
        self.shape, self.dtype, self.size = tuple(spec.shape), spec.dtype, spec.shape.numel()
        self._numpy_dtype = spec.numpy_dtype
        self._arrays: dict[str, Array] = {}

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @staticmethod
    def of(spec: Spec) -> "ActionMap":
        if not isinstance(spec, TensorSpec):
            raise ConfigError(
                f"The actions are {spec!r}, but every algorithm needs one Box, Discrete, "
                "MultiDiscrete or MultiBinary. Add a wrapper that offers the policy one of these."
            )
        return ContinuousActions(spec) if spec.dtype.is_floating_point else DiscreteActions(spec)

    @abstractmethod
    def encode(self, action: Tensor) -> Tensor:
        """From the env's (*B, *shape) to the policy's (*B, size)."""

    @abstractmethod
    def decode(self, action: Tensor) -> Tensor:
        """From the policy's (*B, size) to the env's (*B, *shape), within the spec."""

    @abstractmethod
    def for_env(self, action: Array) -> Array:
        """`decode` in NumPy, which takes a fraction of the time for one step."""

    @abstractmethod
    def uniform(self, rng: np.random.Generator, rows: int) -> Tensor:
        """Random actions of the policy's, (rows, size)."""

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

    def __init__(self, spec: TensorSpec) -> None:
        super().__init__(spec)
        counts = spec.highest.astype(float) - spec.lowest.astype(float) + 1
        if counts.max() > MOST_CHOICES:
            raise ConfigError(
                f"The actions are {spec!r}, which is more than {MOST_CHOICES:,} choices. "
                "If they are meant as continuous, give them a float dtype."
            )
        self.counts = counts.astype(np.int64).reshape(-1)
        self.kind = "one choice" if self.size == 1 else "several choices"
        self._constant("start", spec.lowest.astype(np.int64), torch.int64)
        self._constant("last", self.counts - 1, torch.int64)

    def encode(self, action: Tensor) -> Tensor:
        # The zeros that pad a sequence may lie outside the range.
        return (self._flat(action).long() - self.start).clamp(min=0).minimum(self.last)

    def decode(self, action: Tensor) -> Tensor:
        return self._shaped(action + self.start)

    def for_env(self, action: Array) -> Array:
        return self._shaped_array(action + self._arrays["start"])

    def uniform(self, rng: np.random.Generator, rows: int) -> Tensor:
        choices = rng.integers(self.counts, size=(rows, self.size))
        return torch.from_numpy(choices).to(self.start.device)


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

    def uniform(self, rng: np.random.Generator, rows: int) -> Tensor:
        values = rng.uniform(-1, 1, (rows, self.size)).astype(np.float32)
        return torch.from_numpy(values).to(self.center.device)
