"""Encoders, which turn observations into features, and what a run asks of their maker."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Literal, Protocol, Self
from weakref import WeakSet

import torch
from torch import Tensor, nn

from rlx.networks.sizes import require_room_for
from rlx.spec import Spec, tree

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "silu": nn.SiLU}
Activation = Literal["relu", "tanh", "elu", "silu"]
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


class FrameFeatures(Protocol):
    """What a frozen model makes of single frames."""

    spec: Spec  # of an observation, with features in place of its frames
    paths: Sequence[tree.Path]  # of those
    identity: list[Any]  # all that decides them

    def __call__(self, path: tree.Path, frames: tree.Array) -> tree.Array: ...


class Network:
    """What a run asks of the `network` group."""

    # Its keys that do not change what the same weights compute. `init_from` lets them differ.
    neutral_keys: ClassVar[Sequence[str]] = ()
    shares_inputs = False  # whether its encoders all have the same `inputs`

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        """A new encoder, with weights of its own."""
        raise NotImplementedError

    def features(self, observation: Spec) -> Any:
        """What comes before its hidden layers, if that can be had alone."""
        return self.encoder(observation)

    def settled(self, observation: Spec, source: Mapping[str, Any] | None = None) -> Self:
        """With no `auto` left. `source` has the settings of a policy that the run starts from."""
        return self

    def for_algorithm(self) -> Self:
        """The maker of one algorithm's encoders, which may then share a part."""
        return self

    def shared_weights(self) -> list[nn.Parameter]:
        """Of that part. Only critics train them."""
        return []

    def check(self, frame: Spec, stack: int, normalizes_images: bool) -> None:
        """Refuses what it cannot take. `frame` is the spec before stacking."""

    def frame_features(self, frame: Spec, device: torch.device) -> FrameFeatures | None:
        """If its encoders also take these in place of frames, buffers can hold them instead."""
        return None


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


def mlp(widths: Sequence[int], activation: Activation, layer_norm: bool) -> nn.Sequential:
    weights = sum(before * after for before, after in pairwise(widths))
    require_room_for(weights, f"An MLP on {widths[0]:,} inputs", "Lower network.hidden.")
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        layers.append(nn.Linear(before, after))
        if layer_norm:
            layers.append(nn.LayerNorm(after))
        layers.append(ACTIVATIONS[activation]())
    return layers


class ResidualBlock(nn.Sequential):
    """It adds to its input what two layers make of the normalised input."""

    def __init__(self, width: int, inner: int, activation: Activation) -> None:
        require_room_for(2 * width * inner, "A residual block", "Lower network.hidden.")
        layers = nn.Linear(width, inner), ACTIVATIONS[activation](), nn.Linear(inner, width)
        super().__init__(nn.LayerNorm(width), *layers)

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = input + super().forward(input)  # type: ignore[no-untyped-call]
        return output


class FeedForward(Encoder):
    """`inputs` makes one vector of the leaves, and `layers` take that with a critic's action."""

    has_modes = False  # DroQ's dropout is meant to stay on, in targets too

    def __init__(self, inputs: nn.Module, layers: nn.Sequential, size: int) -> None:
        super().__init__()
        self.inputs, self.layers, self.size = inputs, layers, size

    @property
    def is_residual(self) -> bool:
        return any(isinstance(layer, ResidualBlock) for layer in self.layers)

    def forward(self, observation: Any, action: Tensor | None = None) -> Tensor:
        return self.after_inputs(self.inputs(observation), action)

    def after_inputs(self, joined: Tensor, action: Tensor | None) -> Tensor:
        features: Tensor = self.layers(
            joined if action is None else torch.cat([joined, action], -1)
        )
        return features


class Recurrent(Encoder):
    """Called on sequences (B, T, ...), it reads each from an empty memory."""

    recurrent, has_modes = True, False

    def __init__(
        self,
        inner: Encoder,
        cell: type[nn.GRUCell | nn.LSTMCell],
        widths: Sequence[int],
        activation: Activation,
        layer_norm: bool,
    ) -> None:
        """`widths` are the cell's, and then those of the layers after it."""
        super().__init__()
        self.is_lstm, width = cell is nn.LSTMCell, widths[0]
        weights = (4 if self.is_lstm else 3) * width * (inner.size + width)
        require_room_for(
            weights, f"The {'LSTM' if self.is_lstm else 'GRU'}", "Lower network.memory."
        )
        # A loop over a cell compiles, where nn.GRU and nn.LSTM do not.
        self.inner, self.cell = inner, cell(inner.size, width)
        self.after = mlp(widths, activation, layer_norm)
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
