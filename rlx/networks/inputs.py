"""A module for each kind of observation leaf. All map (*B, *leaf.shape) to (*B, size)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.networks.sizes import require_room_for
from rlx.spec import Categorical, Spec
from rlx.spec.env_spec import grid_axes, image_axes, tensor_leaves
from rlx.spec.leaves import TensorSpec

NATURE_CNN = ((8, 4, 0), (4, 2, 0), (3, 1, 0))  # kernel, stride, padding: Mnih et al. (2015)
SMALLEST_FOR_NATURE_CNN = 36
GRID_FEATURES = 128
LARGEST_CODE = 8  # MiniGrid declares bytes up to 255, but its cells hold small codes


class Flat(nn.Module):
    def __init__(self, leaf: TensorSpec) -> None:
        super().__init__()
        self.rank, self.size = len(leaf.shape), leaf.shape.numel()
        self.byte_range = max(int(leaf.highest.max()), 1) if leaf.dtype == torch.uint8 else 1

    def forward(self, value: Tensor) -> Tensor:
        if self.rank != 1:
            value = value.reshape(*value.shape[: value.ndim - self.rank], self.size)
        # Bytes that a normaliser has turned into floats are scaled already.
        return value / self.byte_range if value.dtype == torch.uint8 else value.float()


class OneHot(nn.Module):
    element: Tensor
    category: Tensor

    def __init__(self, leaf: Categorical) -> None:
        super().__init__()
        counts, starts = leaf.counts.reshape(-1), leaf.lowest.reshape(-1)
        self.rank, self.elements, self.size = len(leaf.shape), len(counts), int(counts.sum())
        mend = "Give the observation as a Box, or leave it out with spec.exclude."
        require_room_for(16 * self.size, f"A one-hot layer for {self.size:,} categories", mend)
        element = np.arange(len(counts)).repeat(counts)
        category = np.concatenate(
            [np.arange(n) + int(s) for n, s in zip(counts, starts, strict=True)]
        )
        self.register_buffer("element", torch.from_numpy(element), persistent=False)
        self.register_buffer("category", torch.from_numpy(category), persistent=False)

    def forward(self, value: Tensor) -> Tensor:
        flat = value.reshape(*value.shape[: value.ndim - self.rank], self.elements).long()
        return (flat.index_select(-1, self.element) == self.category).float()


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over each pixel's channels."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Cnn(nn.Module):
    """The Nature CNN, or 3x3 convolutions for an image that is too small for it, or for a grid."""

    def __init__(
        self, leaf: TensorSpec, channels: Sequence[int], size: int, layer_norm: bool
    ) -> None:
        super().__init__()
        axes = image_axes(leaf) or grid_axes(leaf)
        assert axes is not None
        self.shape, self.size = tuple(leaf.shape), size
        self.order = (0, *(1 + a for a in range(len(self.shape)) if a not in axes))
        self.order += tuple(1 + axis for axis in axes)
        self.sides = height, width = [self.shape[axis] for axis in axes]
        self.byte_range, depth = Flat(leaf).byte_range, math.prod(self.shape) // (height * width)

        geometry: Sequence[tuple[int, int, int]] = NATURE_CNN
        if grid_axes(leaf):
            self.byte_range = min(self.byte_range, LARGEST_CODE)
            geometry = [(3, 1, int(layer > 0)) for layer in range(len(channels))]
        elif min(height, width) < SMALLEST_FOR_NATURE_CNN:
            geometry = ((3, 1, 1), (3, 2, 1), (3, 1, 1))
        layers: list[nn.Module] = []
        for out, (kernel, stride, padding) in zip(channels, geometry, strict=True):
            require_room_for(depth * out * kernel**2, "A convolution", "Lower network.channels.")
            layers.append(nn.Conv2d(depth, out, kernel, stride, padding))
            layers += [ChannelNorm(out), nn.ReLU()] if layer_norm else [nn.ReLU(inplace=True)]
            height, width = ((n + 2 * padding - kernel) // stride + 1 for n in (height, width))
            depth = out
        self.convolutions = nn.Sequential(*layers)
        mend = "Lower network.image_features, or make the images smaller."
        require_room_for(depth * height * width * size, "The layer after the convolutions", mend)
        self.features = nn.Linear(depth * height * width, size)
        self.norm = nn.LayerNorm(size) if layer_norm else nn.Identity()

    def forward(self, value: Tensor) -> Tensor:
        batch = value.shape[: value.ndim - len(self.shape)]
        images = value.reshape(-1, *self.shape).permute(self.order)
        images = images.reshape(images.shape[0], -1, *self.sides)
        # Channels-last is what the CPU's and tensor cores' convolutions are fastest on.
        images = images.contiguous(memory_format=torch.channels_last)
        images = images.float() / self.byte_range if value.dtype == torch.uint8 else images.float()
        maps = self.convolutions(images).permute(0, 2, 3, 1)
        features: Tensor = self.norm(self.features(maps.flatten(1))).relu()
        return features.reshape(*batch, self.size)


class Inputs(nn.Module):
    """Every leaf through its own module, joined in the order of the leaves' names."""

    def __init__(
        self,
        spec: Spec,
        channels: Sequence[int],
        image_features: int,
        grid_channels: Sequence[int],
        layer_norm: bool,
    ) -> None:
        super().__init__()

        def module_for(leaf: TensorSpec) -> Flat | OneHot | Cnn:
            if isinstance(leaf, Categorical):
                return OneHot(leaf)
            if image_axes(leaf):
                return Cnn(leaf, channels, image_features, layer_norm)
            if grid_channels and grid_axes(leaf):
                return Cnn(leaf, grid_channels, GRID_FEATURES, layer_norm)
            return Flat(leaf)

        modules = {path: module_for(leaf) for path, leaf in tensor_leaves(spec).items()}
        self.paths = list(modules)
        self.leaves = nn.ModuleList(modules.values())  # a ModuleDict refuses keys such as "a.b"
        self.size = sum(module.size for module in modules.values())

    def forward(self, observation: Any) -> Tensor:
        parts: list[Tensor] = [
            module(observation[path] if path else observation)
            for path, module in zip(self.paths, self.leaves, strict=True)
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
