"""A learnt flow that carries noise to a chunk of actions, and the policy that acts by it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.device import sent
from rlx.networks.carry import Carry
from rlx.networks.chunks import ChunkPolicy
from rlx.networks.encoders import ResidualBlock

FREQUENCIES, DRAWS = 4, 256


class FlowHead(nn.Module):
    """A residual MLP for the velocity of a chunk of `shape`, given features and a time."""

    frequencies: Tensor

    def __init__(
        self, features: int, shape: tuple[int, int], width: int, blocks: int, steps: int
    ) -> None:
        super().__init__()
        self.shape, self.steps, size = shape, steps, math.prod(shape)
        frequencies = math.pi / 2 * 2.0 ** torch.arange(FREQUENCIES)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(features + size + 2 * FREQUENCIES, width),
            *(ResidualBlock(width, width, "silu") for _ in range(blocks)),
            nn.LayerNorm(width),
            nn.Linear(width, size),
        )

    def forward(self, features: Tensor) -> "FlowField":
        return FlowField(self, features)


@dataclass(frozen=True)
class FlowField:
    """The distribution of chunks (*B, length, size) in some states."""

    head: FlowHead
    features: Tensor

    def velocity(self, chunk: Tensor, time: Tensor) -> Tensor:
        """`time` has the shape (*B), and goes from 0 at the noise to 1 at the actions."""
        phases = time.unsqueeze(-1) * self.head.frequencies
        inputs = torch.cat([self.features, chunk.flatten(-2), phases.sin(), phases.cos()], -1)
        velocity: Tensor = self.head.layers(inputs).float().unflatten(-1, self.head.shape)
        return velocity

    def carried(self, noise: Tensor) -> Tensor:
        """Where the flow takes `noise`, by Euler's method."""
        chunk, steps = noise, self.head.steps
        for step in range(steps):
            time = torch.full_like(noise[..., 0, 0], step / steps)
            chunk = chunk + self.velocity(chunk, time) / steps
        return chunk

    def mode(self) -> Tensor:
        return self.carried(self.features.new_zeros(self._shape, dtype=torch.float32))

    def sample(self, rng: np.random.Generator) -> Tensor:
        noise = torch.from_numpy(rng.standard_normal(self._shape, dtype=np.float32))
        return self.carried(sent(noise, self.features.device))

    @property
    def _shape(self) -> tuple[int, ...]:
        return *self.features.shape[:-1], *self.head.shape


class FlowPolicy(ChunkPolicy):
    """Without `rng`, it takes its noise from fixed draws, in turn. So every runtime acts alike.

    The draws are saved with the weights, and the carry's `noise` says which one is next.
    """

    draws: Tensor

    def __init__(self, *arguments: Any, noise: float = 1.0) -> None:
        super().__init__(*arguments)
        self.noise = noise
        self.register_buffer("draws", torch.randn(DRAWS, self.length, self.actions.size))

    def initial_carry(self, rows: int) -> Carry:
        return super().initial_carry(rows) | {"noise": torch.zeros(rows, dtype=torch.int64)}

    def choose(
        self, distribution: FlowField, carry: Carry, rng: np.random.Generator | None
    ) -> tuple[Tensor, Carry]:
        if rng is not None:
            return distribution.sample(rng), carry
        chunk = distribution.carried(self.noise * self.draws[carry["noise"] % DRAWS])
        return chunk, carry | {"noise": carry["noise"] + (carry["queued"] == 0)}
