"""Checking and converting arrays, without importing torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlx.errors import DataError, mismatch

NO_BOUND_FROM = 1e15


def open_bounds(low: NDArray[Any], high: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Float bounds, with infinity where a huge number or a type's limit stands for none."""
    limits = np.array([np.finfo(low.dtype).max, 2**31 - 1, 2**31], np.float64)

    def opened(upper: NDArray[Any]) -> NDArray[Any]:
        wide = np.asarray(upper, np.float64)
        return np.where((wide >= NO_BOUND_FROM) | np.isin(wide, limits), np.inf, upper)

    return np.asarray(-opened(-low), low.dtype), np.asarray(opened(high), high.dtype)


def first_offender(array: NDArray[Any], wrong: NDArray[Any]) -> str:
    index = tuple(int(i) for i in np.argwhere(wrong)[0])
    where = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    return f"the value {array[index]}{where}"


def is_tensor(value: Any) -> bool:
    return hasattr(value, "requires_grad")


def to_numpy(value: Any) -> NDArray[Any]:
    """A tensor may be on any device."""
    array: NDArray[Any] = value.numpy(force=True) if is_tensor(value) else np.asarray(value)
    return array


def conformed(
    value: Any, dtype: np.dtype[Any], shape: tuple[int, ...] | None, thing: str, source: str
) -> NDArray[Any]:
    """The value as an array of `dtype`. A cast that changes a whole number is refused."""
    try:
        array = to_numpy(value)
    except ValueError:
        raise mismatch(thing, "ragged rows", "rows of one length", source) from None
    if array.dtype.kind not in "biuf":
        raise mismatch(thing, f"dtype {array.dtype}", f"dtype {dtype}", source)
    if shape is not None and array.shape != shape:
        raise mismatch(thing, f"shape {array.shape}", f"shape {shape}", source)
    if array.dtype == dtype:
        return array
    if array.dtype.kind == dtype.kind and array.itemsize < dtype.itemsize:
        return array.astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype)
    if dtype.kind != "f" and (changed := cast != array).any():
        raise mismatch(thing, first_offender(array, changed), f"values of dtype {dtype}", source)
    return cast


def as_number(value: Any, name: str) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, RuntimeError):
        found = f"has shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else f"is {value!r}"
        raise DataError(f"{name} must be one number, but it {found}.") from None
