"""The specs of an env, and how a run derives the policy's view from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlx.spec.base import Spec
from rlx.spec.composite import Composite, map_specs
from rlx.spec.leaves import Binary, Bounded, Categorical, TensorSpec, Unbounded
from rlx.util.arrays import open_bounds

SMALLEST_BYTE_IMAGE, SMALLEST_FLOAT_IMAGE = 8, 16
SMALLEST_WHOLE_GRID, SMALLEST_FLOAT_GRID = 5, 8


@dataclass(frozen=True)
class EnvSpec:
    """What an env gives and takes. It keeps locked copies of Composites."""

    observation: Spec
    action: Spec
    privileged: tuple[tuple[str, ...], ...] = ()  # the observation's leaves that no policy sees

    def __post_init__(self) -> None:
        for name in ("observation", "action"):
            spec = getattr(self, name)
            if not isinstance(spec, Spec):
                raise TypeError(f"{name} must be a spec, not {spec!r}. See rlx.spec.from_space.")
            if isinstance(spec, Composite):
                frozen = type(spec)(spec, shape=spec.shape, device=spec.device).lock_(recurse=True)
                object.__setattr__(self, name, frozen)

    def to(self, device: torch.device | str) -> "EnvSpec":
        return EnvSpec(self.observation.to(device), self.action.to(device), self.privileged)

    @property
    def for_policy(self) -> Spec:
        """The observation without its privileged leaves."""
        if not self.privileged:
            return self.observation
        seen: Spec = map_specs(self.observation, lambda p, x: None if p in self.privileged else x)
        return seen


def tensor_leaves(spec: Spec) -> dict[tuple[str, ...], TensorSpec]:
    return {path: leaf for path, leaf in spec.leaves() if isinstance(leaf, TensorSpec)}


def image_axes(leaf: TensorSpec) -> tuple[int, int] | None:
    """The axes of height and width if the leaf is an image, else None."""
    if leaf.dtype == torch.uint8:
        return _plane_axes(leaf, least_rank=2, least_side=SMALLEST_BYTE_IMAGE)
    return _plane_axes(leaf, least_rank=3, least_side=SMALLEST_FLOAT_IMAGE)


def grid_axes(leaf: TensorSpec) -> tuple[int, int] | None:
    """As `image_axes`, for cells with channels that are too few to be an image."""
    side = SMALLEST_FLOAT_GRID if leaf.dtype.is_floating_point else SMALLEST_WHOLE_GRID
    return None if image_axes(leaf) else _plane_axes(leaf, least_rank=3, least_side=side)


def _plane_axes(leaf: TensorSpec, least_rank: int, least_side: int) -> tuple[int, int] | None:
    """The last two axes or the two before a last axis of channels, whichever pair is square, or
    else larger. Every other axis, stacked frames included, counts as channels."""
    shape, rank = leaf.shape, len(leaf.shape)
    if isinstance(leaf, Categorical) or not least_rank <= rank <= 4:
        return None
    height = rank - 2
    if rank > 2:
        first, middle, last = shape[-3:]
        if middle != last and (first == middle or last < first):
            height -= 1
    return (height, height + 1) if min(shape[height : height + 2]) >= least_side else None


def has_images(spec: Spec) -> bool:
    return any(image_axes(leaf) for leaf in tensor_leaves(spec).values())


def narrowed(spec: Spec) -> Spec:
    """The spec as a policy has it.

    float64, which MPS lacks, becomes float32, and a bound that stands for none becomes infinite.
    """

    def narrow(_: Any, leaf: Any) -> Any:
        if not (isinstance(leaf, TensorSpec) and leaf.dtype.is_floating_point):
            return leaf
        dtype = torch.float32 if leaf.dtype == torch.float64 else leaf.dtype
        low, high = open_bounds(leaf.lowest, leaf.highest)
        if np.isneginf(low).all() and np.isposinf(high).all():
            return Unbounded(leaf.shape, dtype, leaf.device)
        with np.errstate(over="ignore"):
            return Bounded(low, high, leaf.shape, dtype, leaf.device)

    result: Spec = map_specs(spec, narrow)
    return result


def stacked(spec: Spec, frames: int) -> Spec:
    """The spec of the latest `frames` values, on a new first axis. One frame gets no such axis."""

    def stack(_: Any, leaf: TensorSpec) -> Spec:
        shape = (frames, *leaf.shape)
        if isinstance(leaf, Categorical):
            return Categorical(leaf.counts, leaf.lowest, shape, leaf.dtype)
        if isinstance(leaf, Bounded):
            return Bounded(leaf.lowest, leaf.highest, shape, leaf.dtype)
        return (Binary if isinstance(leaf, Binary) else Unbounded)(shape, leaf.dtype)

    return spec if frames == 1 else map_specs(spec, stack)
