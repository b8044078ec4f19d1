"""Image encoders that learn from scratch. All map (*B, *leaf.shape) to (*B, size)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any

import torch
from torch import Tensor, nn

from rlx.errors import ConfigError
from rlx.networks.encoders import Encoder
from rlx.networks.sizes import require_room_for
from rlx.spec.env_spec import grid_axes, image_axes
from rlx.spec.leaves import TensorSpec

NATURE_CNN = ((8, 4, 0), (4, 2, 0), (3, 1, 0))  # kernel, stride, padding: Mnih et al. (2015)
SMALL_CNN = ((3, 1, 1), (3, 2, 1))
KEEPS_SIZE = 3, 1, 1
SMALLEST_FOR_NATURE_CNN = 36
LARGEST_CODE = 8  # MiniGrid declares bytes up to 255, but its cells hold small codes
KEYPOINTS, SMALLEST_FOR_RESNET = 32, 33


class Layout:
    """Where a leaf has its rows, columns and colours. Every other axis counts frames."""

    def __init__(self, leaf: TensorSpec) -> None:
        axes = image_axes(leaf) or grid_axes(leaf)
        assert axes is not None
        self.shape = tuple(leaf.shape)
        others = [axis for axis in range(len(self.shape)) if axis not in axes]
        self.order = (0, *(1 + axis for axis in (*others, *axes)))
        self.height, self.width = (self.shape[axis] for axis in axes)
        self.depth = math.prod(self.shape[axis] for axis in others)
        self.colors = 3 if others and self.shape[others[-1]] == 3 else 1

    def batch_of(self, value: Tensor) -> tuple[int, ...]:
        return value.shape[: value.ndim - len(self.shape)]

    def planes(self, value: Tensor) -> Tensor:
        """(rows, depth, height, width)."""
        images = value.reshape(-1, *self.shape).permute(self.order)
        return images.reshape(images.shape[0], -1, self.height, self.width)

    def as_leaf(self, planes: Tensor, batch: Sequence[int]) -> Tensor:
        """It undoes `planes`."""
        images = planes.reshape(-1, *(self.shape[axis - 1] for axis in self.order[1:]))
        back = sorted(range(len(self.order)), key=self.order.__getitem__)
        return images.permute(back).reshape(*batch, *self.shape)


@dataclass(frozen=True)
class ImageSetup:
    """One image of the observation, and the network's keys for it."""

    leaf: TensorSpec
    channels: Sequence[int]
    features: int
    layer_norm: bool


class ImageEncoder(Encoder):
    """A subclass has `encode`, and may set another `size`."""

    def __init__(self, setup: ImageSetup) -> None:
        super().__init__()
        self.layout, self.size = Layout(setup.leaf), setup.features
        self.depth, self.height, self.width = (
            self.layout.depth,
            self.layout.height,
            self.layout.width,
        )
        self.byte_range = (
            max(int(setup.leaf.highest.max()), 1) if setup.leaf.dtype == torch.uint8 else 1
        )

    def encode(self, images: Tensor) -> Tensor:
        """From floats (rows, depth, height, width) to (rows, size). Bytes come as 0 to 1."""
        raise NotImplementedError

    def forward(self, value: Tensor) -> Tensor:
        # Channels-last is what the CPU's and tensor cores' convolutions are fastest on.
        images = self.layout.planes(value).contiguous(memory_format=torch.channels_last)
        images = images.float() / self.byte_range if value.dtype == torch.uint8 else images.float()
        return self.encode(images).reshape(*self.layout.batch_of(value), self.size)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over each pixel's channels."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Convolutional(ImageEncoder):
    """Convolutions, and then one layer on all their outputs."""

    has_modes = False

    def __init__(self, setup: ImageSetup) -> None:
        super().__init__(setup)
        layers, outputs = self.layers_for(setup)
        self.convolutions = nn.Sequential(*layers)
        mend = "Lower network.image_features, or make the images smaller."
        require_room_for(outputs * self.size, "The layer after the convolutions", mend)
        self.features = nn.Linear(outputs, self.size)
        self.norm = nn.LayerNorm(self.size) if setup.layer_norm else nn.Identity()

    def layers_for(self, setup: ImageSetup) -> tuple[list[nn.Module], int]:
        """With the count of their outputs."""
        raise NotImplementedError

    def encode(self, images: Tensor) -> Tensor:
        maps = self.convolutions(images).permute(0, 2, 3, 1)
        features: Tensor = self.norm(self.features(maps.flatten(1))).relu()
        return features


class Nature(Convolutional):
    """The Nature CNN, or 3x3 convolutions for an image that is too small for it, or for a grid."""

    def layers_for(self, setup: ImageSetup) -> tuple[list[nn.Module], int]:
        depth, height, width = self.depth, self.height, self.width
        first: Any = NATURE_CNN if min(height, width) >= SMALLEST_FOR_NATURE_CNN else SMALL_CNN
        if grid_axes(setup.leaf):
            self.byte_range, first = min(self.byte_range, LARGEST_CODE), [(3, 1, 0)]
        layers: list[nn.Module] = []
        geometry = chain(first, repeat(KEEPS_SIZE))
        for out, (kernel, stride, padding) in zip(setup.channels, geometry, strict=False):
            layers.append(_convolution(depth, out, kernel, stride, padding))
            layers += [ChannelNorm(out), nn.ReLU()] if setup.layer_norm else [nn.ReLU(inplace=True)]
            height, width = ((n + 2 * padding - kernel) // stride + 1 for n in (height, width))
            depth = out
        return layers, depth * height * width


class Skipped(nn.Module):
    """`shortcut(x) + layers(x)`."""

    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.layers, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.shortcut(images) + self.layers(images)
        return output


class Impala(Convolutional):
    """Espeholt et al. (2018), figure 3. A stage halves the image, and has two residual blocks."""

    def layers_for(self, setup: ImageSetup) -> tuple[list[nn.Module], int]:
        layers: list[nn.Module] = []
        height, width = self.height, self.width
        for depth, out in pairwise([self.depth, *setup.channels]):
            layers += [_convolution(depth, out, *KEEPS_SIZE), nn.MaxPool2d(3, 2, 1)]
            for _ in range(2):
                first, second = (_convolution(out, out, *KEEPS_SIZE) for _ in range(2))
                layers.append(Skipped(nn.ReLU(), first, nn.ReLU(), second))
            height, width = -(-height // 2), -(-width // 2)
        return [*layers, nn.ReLU()], setup.channels[-1] * height * width


class SpatialSoftmax(nn.Module):
    """Levine et al. (2016): each map's expected column and row, from -1 to 1."""

    def forward(self, maps: Tensor) -> Tensor:
        weights = maps.float().flatten(2).softmax(-1).unflatten(2, maps.shape[2:])
        rows, columns = (torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:])
        places = (weights.sum(2) * columns).sum(-1), (weights.sum(3) * rows).sum(-1)
        return torch.stack(places, -1)[..., None]  # as maps of 2x1


class ResNet18(Convolutional):
    """He et al. (2016), with GroupNorm and a spatial softmax, as in Chi et al. (2023)."""

    def layers_for(self, setup: ImageSetup) -> tuple[list[nn.Module], int]:
        if min(self.height, self.width) < SMALLEST_FOR_RESNET:
            raise ConfigError(
                f"network.image=resnet18 shrinks an image 32 times, which leaves one pixel of "
                f"{self.height}x{self.width}. Use network.image=impala, or a larger image."
            )
        layers = [_normalized(self.depth, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        for depth, out in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
            shortcut = _normalized(depth, out, 1, 2) if depth != out else None
            first, second = _normalized(depth, out, 3, out // depth), _normalized(out, out, 3, 1)
            layers += [Skipped(first, nn.ReLU(), second, shortcut=shortcut), nn.ReLU()]
        return [*layers, nn.Conv2d(512, KEYPOINTS, 1), SpatialSoftmax()], 2 * KEYPOINTS


def _convolution(depth: int, out: int, kernel: int, stride: int, padding: int) -> nn.Conv2d:
    require_room_for(depth * out * kernel**2, "A convolution", "Lower network.channels.")
    return nn.Conv2d(depth, out, kernel, stride, padding)


def _normalized(depth: int, out: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(depth, out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(out // 16, out))
