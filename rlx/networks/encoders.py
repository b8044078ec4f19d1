"""The `network` group: makers of encoders, which turn observations into features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self
from weakref import WeakSet

import torch
from annotated_types import Le, Len, MaxLen
from torch import Tensor, nn

from rlx.networks.inputs import Inputs
from rlx.networks.sizes import require_room_for
from rlx.ranges import Count, Width, Widths
from rlx.spec import Spec
from rlx.spec.env_spec import grid_axes, tensor_leaves

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "silu": nn.SiLU}
Activation = Literal["relu", "tanh", "elu", "silu"]
MOST_LAYERS, GRID_CHANNELS = 1024, (16,)
Depth = Annotated[Count, Le(4096)]
KEPT_AS_GIVEN = WeakSet[nn.Module]()  # the layers that a user's network has handed over


class Encoder(nn.Module):
    """Maps an observation (*B, ...), and for a critic an action (*B, n), to features (*B, size)."""

    size: int
    recurrent = False
    memory_size = 0  # the memory is one tensor of shape (B, memory_size)
    has_modes = True  # whether it may behave differently in train and eval mode

    def step(self, observation: Any, memory: Any) -> tuple[Tensor, Any]:
        """One step of acting. `memory` is zeros at an episode's start."""
        return self(observation), None

    def unroll(self, observation: Any, memory: Any = None, first: Any = None) -> Tensor:
        """Features of sequences (B, T, ...), from `memory`, which is zeroed at each `first` step.

        An encoder without memory needs neither.
        """
        if not self.recurrent:
            features: Tensor = self(observation)
            return features
        return self._unrolled(self.step, observation, memory, first)

    def _unrolled(self, step: Any, inputs: Any, memory: Any, first: Tensor | None) -> Tensor:
        if memory is None:
            memory = torch.zeros(
                len(inputs), self.memory_size, device=next(self.parameters()).device
            )
        outputs = []
        for time, now in enumerate(inputs.unbind(1)):
            features, memory = step(
                now, memory if first is None else memory * ~first[:, time, None]
            )
            outputs.append(features)
        return torch.stack(outputs, 1)


class Network:
    """What a run asks of the `network` group."""

    # Its keys that do not change what the same weights compute. `init_from` lets them differ.
    neutral_keys: ClassVar[Sequence[str]] = ()

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        """A new encoder, with weights of its own."""
        raise NotImplementedError

    def features(self, observation: Spec) -> Any:
        """What comes before its hidden layers, if that can be had alone."""
        return self.encoder(observation)

    def settled(self, observation: Spec, source: Mapping[str, Any] | None = None) -> Self:
        """With no `auto` left. `source` has the settings of a policy that the run starts from."""
        return self


def orthogonal_(module: nn.Module, gain: float) -> None:
    """Gives linear and convolutional layers orthogonal weights and zero biases.

    It leaves the encoders of a user's network as they came, and so too any frozen layer.
    """
    for layer in module.modules():
        if not isinstance(layer, nn.Linear | nn.Conv2d) or layer in KEPT_AS_GIVEN:
            continue
        if layer.weight.requires_grad:
            nn.init.orthogonal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _mlp(widths: Sequence[int], activation: Activation, layer_norm: bool) -> nn.Sequential:
    weights = sum(before * after for before, after in pairwise(widths))
    require_room_for(weights, f"An MLP on {widths[0]:,} inputs", "Lower network.hidden.")
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        layers.append(nn.Linear(before, after))
        if layer_norm:
            layers.append(nn.LayerNorm(after))
        layers.append(ACTIVATIONS[activation]())
    return layers


class FeedForward(Encoder):
    has_modes = False  # DroQ's dropout is meant to stay on, in targets too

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
        self.inputs, self.size = inputs, widths[-1]
        self.layers = _mlp(widths, activation, layer_norm)

    def forward(self, observation: Any, action: Tensor | None = None) -> Tensor:
        joined = self.inputs(observation)
        features: Tensor = self.layers(
            joined if action is None else torch.cat([joined, action], -1)
        )
        return features


class Recurrent(Encoder):
    """Called on sequences (B, T, ...), it reads each from an empty memory."""

    recurrent, has_modes = True, False

    def __init__(self, inner: Encoder, network: "Gru") -> None:
        super().__init__()
        self.is_lstm, width = network.cell is nn.LSTMCell, network.memory
        weights = (4 if self.is_lstm else 3) * width * (inner.size + width)
        require_room_for(
            weights, f"The {'LSTM' if self.is_lstm else 'GRU'}", "Lower network.memory."
        )
        # A loop over a cell compiles, where nn.GRU and nn.LSTM do not.
        self.inner, self.cell = inner, network.cell(inner.size, width)
        widths = [width, *network.hidden_after]
        self.after = _mlp(widths, network.activation, network.layer_norm)
        self.size, self.memory_size = widths[-1], 2 * width if self.is_lstm else width

    def forward(self, observation: Any) -> Tensor:
        return self.unroll(observation)

    def step(self, observation: Any, memory: Any) -> tuple[Tensor, Any]:
        output, memory = self._remember(self.inner(observation), memory)
        return self.after(output), memory

    def unroll(self, observation: Any, memory: Any = None, first: Any = None) -> Tensor:
        features: Tensor = self.after(
            self._unrolled(self._remember, self.inner(observation), memory, first)
        )
        return features

    def _remember(self, inputs: Tensor, memory: Any) -> tuple[Tensor, Tensor]:
        if not self.is_lstm:
            memory = self.cell(inputs, memory)
            return memory, memory
        output, cell = self.cell(inputs, memory.chunk(2, -1))
        return output, torch.cat([output, cell], -1)


@dataclass(frozen=True)
class Auto(Network):
    """A CNN for each image and grid, one-hot vectors for categories, then an MLP over all."""

    hidden: Widths = (256, 256)
    activation: Activation = "relu"
    channels: Annotated[Sequence[Depth], Len(3, 3)] = (32, 64, 64)
    image_features: Width = 512
    layer_norm: bool = False
    grid_channels: Annotated[Sequence[Depth], MaxLen(MOST_LAYERS)] | Literal["auto"] = "auto"

    def settled(self, observation: Spec, source: Mapping[str, Any] | None = None) -> Self:
        if self.grid_channels != "auto":
            return self
        if source is not None:
            return replace(self, grid_channels=source.get("network.grid_channels", []))
        has_grids = any(map(grid_axes, tensor_leaves(observation).values()))
        return replace(self, grid_channels=[*GRID_CHANNELS] if has_grids else [])

    def features(self, observation: Spec) -> Any:
        grids = GRID_CHANNELS if self.grid_channels == "auto" else self.grid_channels
        return Inputs(observation, self.channels, self.image_features, grids, self.layer_norm)

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        inputs = Auto.features(self, observation)
        # Without a layer after it, a critic would be linear in the action.
        hidden = self.hidden or ([self.image_features] if action_size else [])
        return FeedForward(inputs, action_size, hidden, self.activation, self.layer_norm)


@dataclass(frozen=True)
class Gru(Auto):
    """`auto`, followed by a GRU."""

    cell: ClassVar[type[nn.GRUCell | nn.LSTMCell]] = nn.GRUCell
    memory: Annotated[Count, Le(16_384)] = 128
    hidden_after: Widths = ()

    def features(self, observation: Spec) -> Any:
        return self.encoder(observation)

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        return Recurrent(super().encoder(observation, action_size), self)


class Lstm(Gru):
    """`auto`, followed by an LSTM."""

    cell = nn.LSTMCell
