"""A module for each kind of observation leaf. All map (*B, *leaf.shape) to (*B, size)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.networks.encoders import Encoder
from rlx.networks.sizes import require_room_for
from rlx.spec import Categorical, Spec
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.leaves import TensorSpec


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


class Inputs(nn.Module):
    """Every leaf through its own module, joined in the order of the leaves' names."""

    def __init__(self, spec: Spec, with_planes: Callable[[TensorSpec], Encoder | None]) -> None:
        """`with_planes` makes the module for an image or a grid, and gives None for the rest."""
        super().__init__()

        def module_for(leaf: TensorSpec) -> Flat | OneHot | Encoder:
            return (
                OneHot(leaf) if isinstance(leaf, Categorical) else with_planes(leaf) or Flat(leaf)
            )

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
