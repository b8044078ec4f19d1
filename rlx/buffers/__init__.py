"""Buffers hold raw transitions, and samplers (the `batch` group) draw batches from them."""

from rlx.buffers.buffer import Buffer
from rlx.buffers.samplers import Sampler

__all__ = ["Buffer", "Sampler"]
