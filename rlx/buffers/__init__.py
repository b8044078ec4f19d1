"""Buffers hold raw transitions."""

from rlx.buffers.buffer import Buffer

__all__ = ["Buffer"]
