"""The `network` group: makers of encoders, which turn observations into features."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Protocol

import torch
from annotated_types import Len
from torch import Tensor, nn

from rlx.networks.inputs import Inputs
from rlx.networks.sizes import require_room_for
from rlx.ranges import Count
from rlx.spec import Spec

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "silu": nn.SiLU}
Activation = Literal["relu", "tanh", "elu", "silu"]
Channels = Annotated[Sequence[Count], Len(3, 3)]


class Encoder(nn.Module):
    """Maps an observation (*B, ...), and for a critic an action (*B, n), to features (*B, size)."""

    size: int
    recurrent = False

    def step(self, observation: Any, memory: Any) -> tuple[Tensor, Any]:
        """One step of acting. `memory` is None at an episode's start."""
        return self(observation), None


class Network(Protocol):
    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        """A new encoder, with weights of its own."""


def orthogonal_(module: nn.Module, gain: float) -> None:
    """Gives every linear and convolutional layer orthogonal weights and zero biases."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class FeedForward(Encoder):
    def __init__(
        self,
        inputs: Inputs,
        action_size: int,
        hidden: Sequence[int],
        activation: Activation,
        layer_norm: bool,
    ) -> None:
        super().__init__()
        widths = [inputs.size + action_size, *hidden]
        weights = sum(before * after for before, after in pairwise(widths))
        require_room_for(weights, f"An MLP on {widths[0]:,} inputs", "Lower network.hidden.")
        self.inputs, self.size = inputs, widths[-1]
        self.layers = nn.Sequential()
        for before, after in pairwise(widths):
            self.layers.append(nn.Linear(before, after))
            if layer_norm:
                self.layers.append(nn.LayerNorm(after))
            self.layers.append(ACTIVATIONS[activation]())

    def forward(self, observation: Any, action: Tensor | None = None) -> Tensor:
        joined = self.inputs(observation)
        features: Tensor = self.layers(
            joined if action is None else torch.cat([joined, action], -1)
        )
        return features


class Recurrent(Encoder):
    """Reads sequences (B, T, ...), each from an empty memory."""

    recurrent = True

    def __init__(self, inner: Encoder, size: int) -> None:
        super().__init__()
        require_room_for(3 * size * (inner.size + size), "The GRU", "Lower network.memory.")
        # A loop over a cell compiles, where nn.GRU does not.
        self.inner, self.cell, self.size = inner, nn.GRUCell(inner.size, size), size

    def forward(self, observation: Any) -> Tensor:
        memory, outputs = None, []
        for features in self.inner(observation).unbind(1):
            memory = self.cell(features, memory)
            outputs.append(memory)
        return torch.stack(outputs, 1)

    def step(self, observation: Any, memory: Any) -> tuple[Tensor, Any]:
        memory = self.cell(self.inner(observation), memory)
        return memory, memory


class Auto:
    """A CNN for each image, one-hot vectors for categories, then an MLP over all leaves."""

    def __init__(
        self,
        hidden: Sequence[Count] = (256, 256),
        activation: Activation = "relu",
        channels: Channels = (32, 64, 64),
        image_features: Count = 512,
        layer_norm: bool = False,
    ) -> None:
        self.hidden, self.activation, self.layer_norm = hidden, activation, layer_norm
        self.channels, self.image_features = channels, image_features

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        inputs = Inputs(observation, self.channels, self.image_features, self.layer_norm)
        # Without a layer after it, a critic would be linear in the action.
        hidden = self.hidden or ([self.image_features] if action_size else [])
        return FeedForward(inputs, action_size, hidden, self.activation, self.layer_norm)


class Gru(Auto):
    """`auto`, followed by a GRU."""

    def __init__(
        self,
        hidden: Sequence[Count] = (256, 256),
        activation: Activation = "relu",
        channels: Channels = (32, 64, 64),
        image_features: Count = 512,
        memory: Count = 128,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(hidden, activation, channels, image_features, layer_norm)
        self.memory = memory

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        return Recurrent(super().encoder(observation, action_size), self.memory)
