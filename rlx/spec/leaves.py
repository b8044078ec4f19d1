"""Specs of one tensor.

They compute in NumPy, which handles every dtype that Gymnasium has; torch lacks comparisons for
the wider unsigned integers.
"""

import warnings
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rlx.errors import DataError, mismatch
from rlx.spec.base import DeviceLike, Shape, Spec, as_device, as_size
from rlx.spec.tree import Array, to_array
from rlx.util.arrays import conformed, first_offender


class OutsideBounds(UserWarning):
    """A value lies outside the bounds of its Box."""


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    try:
        return torch.empty(0, dtype=dtype).numpy().dtype
    except TypeError:
        raise TypeError(f"A spec needs a torch dtype that NumPy has too, not {dtype}.") from None


def torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def seeded_by_torch() -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, ())))


def check_finite(array: Array, thing: str, source: str) -> None:
    # For one step's few numbers, counting takes a third of the time of all().
    if array.dtype.kind == "f" and np.count_nonzero(finite := np.isfinite(array)) < array.size:
        raise mismatch(thing, first_offender(array, ~finite), "finite values", source)


def summary(array: Array) -> str:
    """One number if all are alike, else the array, shortened if it is long."""
    if array.size and (array == array.flat[0]).all():
        return str(array.flat[0])
    return " ".join(np.array2string(array, separator=", ", threshold=12).split())


class TensorSpec(Spec):
    """A tensor whose elements lie between `lowest` and `highest`, both included."""

    def __init__(
        self, lowest: Any, highest: Any, shape: Shape | None, dtype: torch.dtype, device: DeviceLike
    ) -> None:
        self._dtype, self.numpy_dtype = dtype, numpy_dtype(dtype)
        self.device = as_device(device)
        lowest, highest = self._bound(lowest), self._bound(highest)
        try:
            if shape is None:
                shape = np.broadcast_shapes(lowest.shape, highest.shape)
            self.shape = as_size(shape)
            self.lowest = np.broadcast_to(lowest, self.shape)
            self.highest = np.broadcast_to(highest, self.shape)
        except ValueError as error:
            raise ValueError(
                f"Bounds of shapes {lowest.shape} and {highest.shape} do not fit the shape {shape}."
            ) from error
        if not (self.lowest <= self.highest).all():
            raise ValueError(f"low ({summary(lowest)}) must be at most high ({summary(highest)}).")

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    def rand(self, shape: Shape = ()) -> torch.Tensor:
        rng, size = seeded_by_torch(), (*as_size(shape), *self.shape)
        if not self.dtype.is_floating_point:
            return self._tensor(
                rng.integers(self.lowest, self.highest, size, self.numpy_dtype, endpoint=True)
            )
        has_low, has_high = np.isfinite(self.lowest), np.isfinite(self.highest)
        low, high = np.where(has_low, self.lowest, 0), np.where(has_high, self.highest, 0)
        share, noise = rng.random(size), rng.standard_normal(size)
        values = np.select(
            [has_low & has_high, has_low, has_high],
            [low * (1 - share) + high * share, low + abs(noise), high - abs(noise)],
            noise,
        )
        return self._tensor(self.clip(values))

    def zero(self, shape: Shape = ()) -> torch.Tensor:
        return torch.zeros((*as_size(shape), *self.shape), dtype=self.dtype, device=self.device)

    def project(self, value: Any) -> torch.Tensor:
        array = to_array(value)
        self._check_shape(array.shape, None, "value", "the spec")
        return self._tensor(self.clip(array))

    def encode(self, value: Any) -> torch.Tensor:
        return self._tensor(self.conform(value, None, "value", "the spec").copy())

    def to_numpy(self, value: Any) -> Array:
        return self.conform(value, None, "value", "the spec").copy()

    def clip(self, array: Array) -> Array:
        """`project`, in NumPy."""
        if array.dtype.kind == "f":
            array = np.nan_to_num(array)
            if self.dtype.is_floating_point:
                largest = np.finfo(self.numpy_dtype).max
                array = np.clip(array, -largest, largest)
            else:
                array = np.rint(array)
        # Choosing, where np.clip would promote, keeps 64-bit integers exact.
        with np.errstate(invalid="ignore"):
            inside = np.where(array >= self.highest, self.highest, array.astype(self.numpy_dtype))
        return np.where(array <= self.lowest, self.lowest, inside)

    def recast(self, array: Array) -> Array:
        """Values in range, in the spec's dtype. A float32 bound may lie just past a float64 one."""
        return array if array.dtype == self.numpy_dtype else self.clip(array)

    def conform(self, value: Any, batch: Shape | None, thing: str, source: str) -> Array:
        """The value as an array of the spec's dtype. A cast that changes a number is refused."""
        array = conformed(value, self.numpy_dtype, None, thing, source)
        self._check_shape(array.shape, batch, thing, source)
        return array

    def check_layout(self, value: Any, batch: Shape | None, thing: str, source: str) -> None:
        if not isinstance(value, torch.Tensor):
            raise mismatch(thing, f"type {type(value).__name__}", "type Tensor", source)
        self._check_shape(value.shape, batch, thing, source)
        if value.dtype != self.dtype:
            raise mismatch(thing, f"dtype {value.dtype}", f"dtype {self.dtype}", source)

    def check_values(self, value: Any, thing: str, source: str) -> None:
        array = to_array(value)
        if (outside := self._outside(array)).any():
            raise self._range_error(array, outside, thing, source)

    def rows_outside(self, rows: Array) -> int:
        if not self.can_be_passed:
            return 0
        return int(self._outside(rows).reshape(len(rows), -1).any(1).sum())

    @cached_property
    def can_be_passed(self) -> bool:
        """Whether the dtype has values beyond the bounds. An image's has none."""
        limits = _limits(self.numpy_dtype).reshape(2, *[1] * len(self.shape))
        return bool(self._outside(limits).any())

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is type(self)
            and isinstance(other, TensorSpec)
            and (self.shape, self.dtype, self.device) == (other.shape, other.dtype, other.device)
            and np.array_equal(self.lowest, other.lowest)
            and np.array_equal(self.highest, other.highest)
        )

    def __repr__(self) -> str:
        layout = [f"shape={tuple(self.shape)}", f"dtype={self.dtype}", f"device={self.device}"]
        return f"{type(self).__name__}({', '.join([*self._range_arguments(), *layout])})"

    @abstractmethod
    def _range_arguments(self) -> list[str]: ...

    def _outside(self, array: Array) -> Array:
        return (array < self.lowest) | (array > self.highest)

    def _range_error(self, array: Array, outside: Array, thing: str, source: str) -> DataError:
        wanted = f"values from {summary(self.lowest)} to {summary(self.highest)}"
        return mismatch(thing, first_offender(array, outside), wanted, source)

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(np.asarray(array, self.numpy_dtype)).to(self.device)

    def _bound(self, bound: Any) -> Array:
        """A bound in the spec's dtype. For integers, infinity stands for the dtype's own limit."""
        array = to_array(bound)
        if self.dtype.is_floating_point:
            return array.astype(self.numpy_dtype)
        cast = np.where(np.isinf(array), np.zeros_like(array), array).astype(self.numpy_dtype)
        if not ((cast == array) | np.isinf(array)).all():
            raise ValueError(f"The bound {summary(array)} is not a value of dtype {self.dtype}.")
        least, most = _limits(self.numpy_dtype)
        return np.where(np.isposinf(array), most, np.where(np.isneginf(array), least, cast))


def _limits(dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f":
        return np.array([np.finfo(dtype).min, np.finfo(dtype).max])
    whole = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(whole, dtype)


class Bounded(TensorSpec):
    """Numbers from `low` to `high`, each a number or an array. A side may be infinite."""

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: Shape | None = None,
        dtype: torch.dtype = torch.float32,
        device: DeviceLike = None,
    ) -> None:
        super().__init__(low, high, shape, dtype, device)
        self._watches_bounds = self.can_be_passed

    @property
    def low(self) -> torch.Tensor:
        return self._tensor(self.lowest.copy())

    @property
    def high(self) -> torch.Tensor:
        return self._tensor(self.highest.copy())

    def check_values(self, value: Any, thing: str, source: str) -> None:
        array = to_array(value)
        check_finite(array, thing, source)
        if self._watches_bounds and np.count_nonzero(outside := self._outside(array)):
            self._watches_bounds = False  # real envs overshoot their bounds: one warning is enough
            message = str(self._range_error(array, outside, thing, source))
            warnings.warn(message, OutsideBounds, stacklevel=2)

    def _range_arguments(self) -> list[str]:
        return [f"low={summary(self.lowest)}", f"high={summary(self.highest)}"]


class Unbounded(TensorSpec):
    """Any finite numbers."""

    def __init__(
        self, shape: Shape = (), dtype: torch.dtype = torch.float32, device: DeviceLike = None
    ) -> None:
        super().__init__(-np.inf, np.inf, shape, dtype, device)

    def check_values(self, value: Any, thing: str, source: str) -> None:
        check_finite(to_array(value), thing, source)

    def _range_arguments(self) -> list[str]:
        return []


class Categorical(TensorSpec):
    """One of `n` whole numbers from `start` on. Both may be arrays, for a choice an element."""

    def __init__(
        self,
        n: Any,
        start: Any = 0,
        shape: Shape | None = None,
        dtype: torch.dtype = torch.int64,
        device: DeviceLike = None,
    ) -> None:
        n, start = to_array(n), to_array(start)
        if dtype.is_floating_point or {n.dtype.kind, start.dtype.kind} - set("iu"):
            raise TypeError("A Categorical needs whole numbers for n and start, and such a dtype.")
        if (n < 1).any():
            raise ValueError(f"A Categorical needs n of at least 1, not {summary(n)}.")
        last = start.astype(np.int64) + n.astype(np.int64) - 1
        super().__init__(start, last, shape, dtype, device)
        self.counts: Array = np.asarray(self.highest.astype(np.int64) - self.lowest + 1, np.int64)

    @property
    def n(self) -> int | torch.Tensor:
        """An int for a spec of shape (), else a tensor of the spec's shape; likewise `start`."""
        return torch.tensor(self.counts, device=self.device) if self.shape else int(self.counts)

    @property
    def start(self) -> int | torch.Tensor:
        return self._tensor(self.lowest.copy()) if self.shape else int(self.lowest)

    def to_numpy(self, value: Any) -> Any:
        # A Discrete's sample is a scalar, which envs use as a key.
        return super().to_numpy(value)[()]

    def _range_arguments(self) -> list[str]:
        return [f"n={summary(self.counts)}", f"start={summary(self.lowest)}"]


class Binary(TensorSpec):
    """Zeros and ones."""

    def __init__(
        self, shape: Shape, dtype: torch.dtype = torch.int8, device: DeviceLike = None
    ) -> None:
        if dtype.is_floating_point:
            raise TypeError(f"A Binary needs a dtype of whole numbers, not {dtype}.")
        super().__init__(0, 1, shape, dtype, device)
        # Gymnasium holds MultiBinary(3) and MultiBinary((3,)) to be different spaces.
        self.sized_by_int = isinstance(shape, int)

    def _range_arguments(self) -> list[str]:
        return []
