"""The `augment` group: random changes to the images that an algorithm learns from."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval, Le
from torch import Tensor
from torch.nn import functional

from rlx.device import sent
from rlx.errors import ConfigError
from rlx.networks.images import Layout
from rlx.ranges import Count, Fraction
from rlx.spec import Spec
from rlx.spec.env_spec import image_axes, tensor_leaves
from rlx.spec.tree import Array


class Augment:
    """`augment=none`, and what a run asks of the `augment` group."""

    def apply(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        """`images` is (rows, frames, 1 or 3 colours, height, width), in the observation's dtype.

        Each row gets a draw of its own, which holds for all its frames. Floats that come back for
        bytes are rounded.
        """
        return images


@dataclass(frozen=True)
class Shift(Augment):
    """Kostrikov et al. (2021), arXiv:2004.13649: by whole pixels, with the edges repeated."""

    pixels: Annotated[Count, Le(4096)] = 4

    def apply(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        for axis, side in enumerate(sides := images.shape[-2:], 3):
            edges = [
                images.narrow(axis, end, 1).repeat_interleave(self.pixels, axis)
                for end in (0, side - 1)
            ]
            images = torch.cat([edges[0], images, edges[1]], axis)
        windows = images.unfold(3, sides[0], 1).unfold(4, sides[1], 1)
        rows, columns = _beside(images, rng.integers(2 * self.pixels + 1, size=(2, len(images))))
        return windows[torch.arange(len(images), device=images.device), :, :, rows, columns]


@dataclass(frozen=True)
class Crop(Augment):
    """A part of the image, stretched to the whole. It may be the whole, as in acting."""

    smallest: Annotated[float, Interval(gt=0, lt=1)] = 0.85

    def apply(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        side = rng.uniform(self.smallest, 1, len(images))
        maps = np.zeros((len(images), 2, 3), np.float32)
        maps[:, 0, 0] = maps[:, 1, 1] = side
        maps[:, :, 2] = (1 - side[:, None]) * rng.uniform(-1, 1, (len(images), 2))
        planes = images.flatten(1, 2).float()
        grid = functional.affine_grid(
            _beside(images, maps), list(planes.shape), align_corners=False
        )
        return functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)


@dataclass(frozen=True)
class Color(Augment):
    """Each key is how far its factor may lie from 1."""

    brightness: Fraction = 0.3
    contrast: Fraction = 0.3
    saturation: Fraction = 0.3

    def apply(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        reach = np.array([[self.brightness], [self.contrast], [self.saturation]])
        factors = rng.uniform(1 - reach, 1 + reach, (3, len(images))).astype(np.float32)
        brightness, contrast, saturation = _beside(images, factors).view(3, -1, 1, 1, 1, 1)
        images = brightness * images
        images = images.mean((1, 2, 3, 4), keepdim=True).lerp(images, contrast)
        return images.mean(2, keepdim=True).lerp(images, saturation)


def _beside(images: Tensor, values: Array) -> Tensor:
    return sent(torch.from_numpy(values), images.device)


class Augmenter:
    """Applies an augmentation to each image of an observation. A checkpoint holds its stream."""

    def __init__(self, augment: Augment, observation: Spec, rng: np.random.Generator) -> None:
        self._augment, self.rng = augment, rng
        self._images = {
            path: (Layout(leaf), leaf.lowest.min().item(), leaf.highest.max().item())
            for path, leaf in tensor_leaves(observation).items()
            if image_axes(leaf)
        }

    def __call__(self, observation: Any, rows: int) -> Any:
        """With fewer `rows` than steps, each is a sequence."""
        for path, (layout, lowest, highest) in self._images.items():
            value = observation[path] if path else observation
            images = layout.planes(value).reshape(
                rows, -1, layout.colors, layout.height, layout.width
            )
            changed = self._augment.apply(images, self.rng)
            if changed.numel() != images.numel() or changed.shape[-2:] != images.shape[-2:]:
                raise ConfigError(
                    f"An augmentation must keep the shape {tuple(images.shape)}, but gave "
                    f"{tuple(changed.shape)}."
                )
            if changed.is_floating_point():
                changed = changed if value.is_floating_point() else changed.round()
                changed = changed.clamp(lowest, highest).to(value.dtype)
            changed = layout.as_leaf(changed, layout.batch_of(value))
            observation = observation.clone(recurse=False).set(path, changed) if path else changed
        return observation


class RandomShift:
    """For `algo.shift`. Moves all of a batch's images alike, by up to `reach` (rows, columns)."""

    def __init__(self, observation: Spec, reach: tuple[int, int]) -> None:
        self.reach = np.array(reach)
        # Axes count from the end, so that any batch shape will do.
        self.moves = [
            (path, axis - len(leaf.shape), direction)
            for path, leaf in tensor_leaves(observation).items()
            for direction, axis in enumerate(image_axes(leaf) or ())
            if reach[direction]
        ]
        if any(reach) and not self.moves:
            raise ConfigError(
                f"algo.shift={list(reach)} needs images, but the observation has none."
            )

    def draw(self, rng: np.random.Generator) -> Array:
        return np.asarray(rng.integers(-self.reach, self.reach, endpoint=True))

    def __call__(self, observation: Any, offsets: Tensor) -> Any:
        for path, axis, direction in self.moves:
            image = observation[path] if path else observation
            size = image.shape[axis]
            source = torch.arange(size, device=image.device) + offsets[direction]
            image = image.index_select(axis, source.clamp(0, size - 1))
            observation = observation.clone(recurse=False).set(path, image) if path else image
        return observation
