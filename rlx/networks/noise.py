"""The noise that distributions sample with: from a NumPy generator, or drawn from it beforehand."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rlx.device import sent

Kind = Literal["gumbel", "normal"]


class DrawnNoise:
    """Stands in for the generator within a compiled step, which cannot call one."""

    def __init__(self, kind: Kind, values: Tensor) -> None:
        self._left = [(kind, values)]

    def take(self, kind: Kind, shape: tuple[int, ...]) -> Tensor:
        own_kind, values = self._left.pop()  # a second draw must not get the same numbers
        if (own_kind, values.shape) != (kind, shape):
            raise LookupError("The policy asks for other noise than was drawn for it.")
        return values


def noise_from(
    rng: np.random.Generator | DrawnNoise, kind: Kind, shape: tuple[int, ...], device: torch.device
) -> Tensor:
    if isinstance(rng, DrawnNoise):
        return rng.take(kind, shape)
    if kind == "gumbel":
        return sent(torch.from_numpy(rng.gumbel(size=shape).astype(np.float32)), device)
    return sent(torch.from_numpy(rng.standard_normal(shape, dtype=np.float32)), device)
