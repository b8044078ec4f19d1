"""A running mean and variance."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.spec.tree import Array

EPSILON = 1e-8


class Moments(nn.Module):
    """Accumulates in float64 on the CPU, and offers `center` and `scale` in float32 on the device.

    With `pooled`, all elements share one scale, so that a rarely changing pixel is not blown up.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], pooled: bool = False) -> None:
        super().__init__()
        self.pooled = pooled
        self.count, self.mean, self.variance = 0, np.zeros(shape), np.ones(shape)
        self.register_buffer("center", torch.zeros(shape), persistent=False)
        self.register_buffer("scale", torch.ones(() if pooled else shape), persistent=False)

    def add(self, values: Array) -> None:
        """Merges rows (N, *shape) as Chan et al. (1979) do, which no large offset upsets."""
        values = values.astype(np.float64)
        self.count += len(values)
        share, shift = len(values) / self.count, values.mean(0) - self.mean
        self.mean = np.asarray(self.mean + share * shift)
        within = (1 - share) * self.variance + share * values.var(0)
        self.variance = np.asarray(within + share * (1 - share) * shift**2)
        self._publish()

    def get_extra_state(self) -> dict[str, Any]:
        mean, variance = torch.tensor(self.mean), torch.tensor(self.variance)
        return {"count": self.count, "mean": mean, "variance": variance}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.mean, self.variance = state["mean"].numpy().copy(), state["variance"].numpy().copy()
        self._publish()

    def _publish(self) -> None:
        variance = self.variance.mean() if self.pooled else self.variance
        self.center.copy_(torch.from_numpy(self.mean.astype(np.float32)))
        self.scale.copy_(torch.from_numpy(np.asarray((variance + EPSILON) ** -0.5, np.float32)))
