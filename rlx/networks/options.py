"""The `network` group: the shipped makers of encoders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from annotated_types import Le, Len, MaxLen
from torch import nn

from rlx.errors import ConfigError, nearest
from rlx.networks.encoders import (
    KEPT_AS_GIVEN,
    Activation,
    Encoder,
    FeedForward,
    FrameFeatures,
    Network,
    Recurrent,
    ResidualBlock,
    mlp,
)
from rlx.networks.images import ImageEncoder, ImageSetup, Impala, Nature, ResNet18
from rlx.networks.inputs import Inputs
from rlx.networks.pretrained import Pretrained, PretrainedFeatures
from rlx.networks.sizes import require_room_for
from rlx.networks.vision_model import VisionModel, vision_model
from rlx.ranges import Count, Positive, Width, Widths
from rlx.spec import Spec
from rlx.spec.env_spec import grid_axes, has_images, image_axes, stacked, tensor_leaves
from rlx.spec.leaves import TensorSpec

MOST_LAYERS, GRID_CHANNELS, GRID_FEATURES = 1024, (16,), 128
Depth = Annotated[Count, Le(4096)]
PRETRAINED = "pretrained"
SHIPPED_IMAGE_ENCODERS = {"nature": Nature, "impala": Impala, "resnet18": ResNet18}
_own_image_encoders: dict[str, type[ImageEncoder]] = {}


def register_image_encoder(name: str, encoder: Any) -> None:
    if name in (*SHIPPED_IMAGE_ENCODERS, PRETRAINED):
        raise ConfigError(f"network.image={name} is shipped with rlx. Choose another name.")
    if not (isinstance(encoder, type) and issubclass(encoder, ImageEncoder)):
        raise ConfigError(f"{encoder!r} must be a subclass of rlx.networks.ImageEncoder.")
    _own_image_encoders[name] = encoder


@dataclass(frozen=True)
class Auto(Network):
    """A CNN for each image and grid, one-hot vectors for categories, then an MLP over all."""

    # The hash tells models apart, wherever they are kept.
    neutral_keys = ("model", "model_revision", "model_lr", "share_encoder")

    hidden: Widths = (256, 256)
    activation: Activation = "relu"
    channels: Annotated[Sequence[Depth], Len(1, MOST_LAYERS)] = (32, 64, 64)
    image_features: Width = 512
    layer_norm: bool = False
    grid_channels: Annotated[Sequence[Depth], MaxLen(MOST_LAYERS)] | Literal["auto"] = "auto"
    image: str = "nature"
    model: str | None = None
    model_size: Depth | None = None
    model_lr: Positive | None = None
    model_revision: str | None = None
    model_hash: str | None = None
    share_encoder: bool = False
    _shared: list[Inputs] | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.image not in (known := [*SHIPPED_IMAGE_ENCODERS, PRETRAINED, *_own_image_encoders]):
            raise ConfigError(
                f"network.image={self.image} is not known. {nearest(self.image, known)} Your own "
                "module goes in imports."
            )
        if self.image == PRETRAINED and self.model is None:
            raise ConfigError(
                "network.image=pretrained needs such as network.model=microsoft/resnet-18."
            )
        for key in ("model", "model_size", "model_lr"):
            if self.image != PRETRAINED and vars(self)[key] is not None:
                raise ConfigError(f"network.{key} needs network.image=pretrained.")

    @property
    def shares_inputs(self) -> bool:  # type: ignore[override]
        return self._shared is not None

    def settled(self, observation: Spec, source: Mapping[str, Any] | None = None) -> Self:
        network = self
        if self.image == PRETRAINED:
            model = self._model()
            network = replace(network, model_revision=model.revision, model_hash=model.hash)
        if self.grid_channels != "auto":
            return network
        if source is not None:
            return replace(network, grid_channels=source.get("network.grid_channels", []))
        has_grids = any(map(grid_axes, tensor_leaves(observation).values()))
        return replace(network, grid_channels=[*GRID_CHANNELS] if has_grids else [])

    def check(self, frame: Spec, stack: int, normalizes_images: bool) -> None:
        if self.image != "nature" and not has_images(stacked(frame, stack)):
            raise ConfigError(
                f"network.image={self.image} needs an image, but the observation is {frame!r}. "
                "env.pixels=84 shows the rendered frame instead."
            )
        if self.image != PRETRAINED:
            return
        if normalizes_images:
            raise ConfigError(
                "A pretrained model has its own statistics. Use normalization.images=false."
            )
        if stack == 3 and any(len(leaf.shape) == 2 for leaf in tensor_leaves(frame).values()):
            raise ConfigError(
                "A pretrained model would take three grey frames for one in colour. Use another "
                "wrapper.stack."
            )

    def for_algorithm(self) -> Self:
        vars(network := replace(self))["_shared"] = [] if self.share_encoder else None
        return network

    def shared_weights(self) -> list[nn.Parameter]:
        return [weight for inputs in self._shared or () for weight in inputs.parameters()]

    def frame_features(self, frame: Spec, device: torch.device) -> FrameFeatures | None:
        if self.image != PRETRAINED or self.model_lr is not None:
            return None
        images = {path: leaf for path, leaf in tensor_leaves(frame).items() if image_axes(leaf)}
        model = self._model()
        encoders = {p: Pretrained(leaf, model, self.model_size, None) for p, leaf in images.items()}
        return PretrainedFeatures(frame, encoders, device)

    def features(self, observation: Spec) -> Any:
        if self._shared is None:
            return Inputs(observation, self._with_planes)
        self._shared[:] = self._shared or [Inputs(observation, self._with_planes)]
        return self._shared[0]

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        inputs = Auto.features(self, observation)
        # Without a layer after it, a critic would be linear in the action.
        widths = [inputs.size + action_size, *(self.hidden or [self.image_features][:action_size])]
        return FeedForward(inputs, self._layers(widths), widths[-1])

    def _layers(self, widths: list[int]) -> nn.Sequential:
        return mlp(widths, self.activation, self.layer_norm)

    def _with_planes(self, leaf: TensorSpec) -> Encoder | None:
        grids = GRID_CHANNELS if self.grid_channels == "auto" else self.grid_channels
        if grids and grid_axes(leaf):
            return Nature(ImageSetup(leaf, grids, GRID_FEATURES, self.layer_norm))
        if not image_axes(leaf):
            return None
        if self.image == PRETRAINED:
            return Pretrained(leaf, self._model(), self.model_size, self.model_lr)
        setup = ImageSetup(leaf, self.channels, self.image_features, self.layer_norm)
        if self.image in SHIPPED_IMAGE_ENCODERS:
            return SHIPPED_IMAGE_ENCODERS[self.image](setup)
        KEPT_AS_GIVEN.update((own := _own_image_encoders[self.image](setup)).modules())
        return own

    def _model(self) -> VisionModel:
        model = vision_model(str(self.model), self.model_revision)
        if self.model_hash not in (None, model.hash):
            raise ConfigError(
                f"network.model={self.model} has changed: its hash was {self.model_hash}, and is "
                f"now {model.hash}. Put the model that the run was trained with back in its place."
            )
        return model


@dataclass(frozen=True)
class Residual(Auto):
    """`auto`, with a pre-norm residual block for each of `hidden`: Lee et al. (2025)."""

    expansion: Annotated[Count, Le(1024)] = 4

    def _layers(self, widths: list[int]) -> nn.Sequential:
        if not self.hidden:
            raise ConfigError(
                "network=residual has a block for each of network.hidden. Give it one."
            )
        layers = nn.Sequential()
        for before, width in pairwise(widths):
            if before != width or not layers:
                require_room_for(
                    before * width, f"A layer on {before:,} inputs", "Lower network.hidden."
                )
                layers.append(nn.Linear(before, width))
            layers.append(ResidualBlock(width, self.expansion * width, self.activation))
        return layers.append(nn.LayerNorm(widths[-1]))


@dataclass(frozen=True)
class Gru(Auto):
    """`auto`, followed by a GRU."""

    cell: ClassVar[type[nn.GRUCell | nn.LSTMCell]] = nn.GRUCell
    memory: Annotated[Count, Le(16_384)] = 128
    hidden_after: Widths = ()

    def features(self, observation: Spec) -> Any:
        return self.encoder(observation)

    def encoder(self, observation: Spec, action_size: int = 0) -> Encoder:
        inner, widths = super().encoder(observation, action_size), [self.memory, *self.hidden_after]
        return Recurrent(inner, self.cell, widths, self.activation, self.layer_norm)


class Lstm(Gru):
    """`auto`, followed by an LSTM."""

    cell = nn.LSTMCell
