"""A running mean and variance."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.ranks.group import gathered
from rlx.spec.tree import Array

EPSILON = 1e-8
RESOLUTION = float(np.finfo(np.float32).eps)  # a smaller spread is only rounding


class Moments(nn.Module):
    """Accumulates in float64 on the CPU, and offers `center` and `scale` in float32 on the device.

    With `pooled`, all elements share one scale, so that a rarely changing pixel is not blown up.
    An element that has never varied has the scale 0: nothing is known of its other values.
    If it `is_shared`, it takes in what every rank of the run adds.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], pooled: bool = False) -> None:
        super().__init__()
        self.pooled, self.shows_constants, self.is_shared = pooled, False, False
        self.count, self.mean, self.variance = 0, np.zeros(shape), np.ones(shape)
        self.register_buffer("center", torch.zeros(shape), persistent=False)
        self.register_buffer("scale", torch.ones(() if pooled else shape), persistent=False)

    def add(self, values: Array) -> None:
        """Takes rows (N, *shape)."""
        values = values.astype(np.float64)
        own = len(values), values.mean(0), values.var(0)
        if self.is_shared:
            for counts, mean, variance in gathered(np.broadcast_arrays(*own)):
                self._merge(int(counts.max()), mean, variance)
        else:
            self._merge(*own)
        self._publish()

    def get_extra_state(self) -> dict[str, Any]:
        mean, variance = torch.tensor(self.mean), torch.tensor(self.variance)
        state = {"count": self.count, "mean": mean, "variance": variance}
        return state | ({"shows_constants": True} if self.shows_constants else {})

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.mean, self.variance = state["mean"].numpy().copy(), state["variance"].numpy().copy()
        self.shows_constants |= state.get("shows_constants", False)
        self._publish()

    def show_constants(self) -> None:
        """From now on, an element that has never varied is only shifted."""
        self.shows_constants = True
        self._publish()

    def _merge(self, count: int, mean: Array, variance: Array) -> None:
        """As Chan et al. (1979) do, which no large offset upsets."""
        self.count += count
        share, shift = count / self.count, mean - self.mean
        self.mean = np.asarray(self.mean + share * shift)
        within = (1 - share) * self.variance + share * variance
        self.variance = np.asarray(within + share * (1 - share) * shift**2)

    def _publish(self) -> None:
        self.center.copy_(torch.from_numpy(self.mean.astype(np.float32)))
        self.scale.copy_(torch.from_numpy(np.asarray(self._scale(), np.float32)))

    def _scale(self) -> Array:
        variance, noise = self.variance, (RESOLUTION * self.mean) ** 2
        if self.pooled:
            variance, noise = variance.mean(), noise.mean()
        return np.where(variance > noise, (variance + EPSILON) ** -0.5, float(self.shows_constants))


class ReturnMoments(Moments):
    """Its scale takes no reward that it has been shown past `clip`.

    Clipping instead would make rewards of 0.1 and 1 alike while the returns hardly vary.
    """

    def __init__(self, clip: float | None) -> None:
        super().__init__(())
        self.shows_constants, self._clip, self._largest = True, clip or np.inf, 0.0

    def make_room_for(self, rewards: Array) -> None:
        largest = float(np.abs(rewards).max(initial=0))
        if self.is_shared:
            largest = float(gathered(largest).max())
        if largest > self._largest:
            self._largest = largest
            self._publish()

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"largest": self._largest}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._largest = state.get("largest", 0.0)
        super().set_extra_state(state)

    def _scale(self) -> Array:
        most = self._clip / self._largest if self._largest else np.inf
        return np.asarray(np.minimum(super()._scale(), most))
