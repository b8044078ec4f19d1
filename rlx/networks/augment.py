"""Image augmentation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.errors import ConfigError
from rlx.spec import Spec
from rlx.spec.env_spec import image_axes, tensor_leaves
from rlx.spec.tree import Array


class RandomShift:
    """Moves a batch's images by up to `reach` (rows, columns), repeating the edges."""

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
