"""What every spec can do."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch

from rlx.errors import DataError, mismatch
from rlx.spec.tree import Path, to_leaves

Shape = int | Iterable[int]
DeviceLike = torch.device | str | None


def as_size(shape: Shape) -> torch.Size:
    size = torch.Size([int(n) for n in shape] if isinstance(shape, Iterable) else [shape])
    if any(n < 0 for n in size):
        raise ValueError(f"A shape cannot be negative, but this one is {tuple(size)}.")
    return size


def as_device(device: DeviceLike) -> torch.device:
    """The device that a tensor would report: `cuda` becomes `cuda:0`, and None the CPU."""
    if isinstance(device, torch.dtype):
        raise TypeError(f"A spec moves to a device and keeps its dtype, but was given {device}.")
    return torch.empty(0, device=device or "cpu").device


class Spec(ABC):
    """A set of values. A value may have any batch axes in front of the spec's own shape."""

    shape: torch.Size
    device: torch.device | None

    @property
    @abstractmethod
    def dtype(self) -> Any: ...

    @abstractmethod
    def rand(self, shape: Shape = ()) -> Any:
        """Random values of batch shape `shape`, which repeat under `torch.manual_seed`."""

    @abstractmethod
    def zero(self, shape: Shape = ()) -> Any:
        """Zeros of batch shape `shape`, whether or not zero is in range."""

    @abstractmethod
    def project(self, value: Any) -> Any:
        """The nearest value that is in the spec."""

    @abstractmethod
    def encode(self, value: Any) -> Any:
        """A copy of a NumPy or Python value, with the spec's dtype and on its device."""

    @abstractmethod
    def to_numpy(self, value: Any) -> Any:
        """The value as a Gymnasium env takes it."""

    def type_check(self, value: Any) -> None:
        """Raises a `DataError` unless kind, keys, shape and dtype match. Values are not read."""
        self.check_layout(value, None, "value", "the spec")

    def is_in(self, value: Any) -> bool:
        try:
            self.type_check(value)
        except DataError:
            return False
        nearest, given = to_leaves(self.project(value)), to_leaves(self.encode(value))
        return all(np.array_equal(nearest[path], leaf) for path, leaf in given.items())

    def to(self, device: torch.device | str) -> Self:
        moved = copy.copy(self)
        moved.device = as_device(device)
        return moved

    def leaves(self) -> Iterator[tuple[Path, "Spec"]]:
        """Every leaf with its path, sorted, so that the order of keys never matters."""
        yield (), self

    @abstractmethod
    def check_layout(self, value: Any, batch: Shape | None, thing: str, source: str) -> None:
        """`type_check`, for a value called `thing` whose batch shape must be `batch`."""

    @abstractmethod
    def check_values(self, value: Any, thing: str, source: str) -> None:
        """Raises a `DataError` for values that cannot be learnt from, such as NaN."""

    def _check_shape(self, found: Shape, batch: Shape | None, thing: str, source: str) -> None:
        if isinstance(batch, tuple) and found == (*batch, *self.shape):
            return
        found = tuple(as_size(found))
        leading = found[: max(len(found) - len(self.shape), 0)] if batch is None else as_size(batch)
        if found != (*leading, *self.shape):
            raise mismatch(thing, f"shape {found}", f"shape {(*leading, *self.shape)}", source)
