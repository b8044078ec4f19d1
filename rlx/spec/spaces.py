"""Lossless conversion between Gymnasium's spaces and specs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.errors import DataError
from rlx.spec.base import DeviceLike, Spec
from rlx.spec.composite import Composite, TupleComposite
from rlx.spec.env_spec import EnvSpec
from rlx.spec.leaves import Binary, Bounded, Categorical, Unbounded, torch_dtype
from rlx.spec.text import Text, Unsupported

SUPPORTED = (
    *(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    *(spaces.Text, spaces.Tuple, spaces.Dict),
)


def from_space(space: spaces.Space[Any], device: DeviceLike = None) -> Spec:
    match space:
        case spaces.Box() if np.isneginf(space.low).all() and np.isposinf(space.high).all():
            return Unbounded(space.shape, torch_dtype(space.dtype), device)
        case spaces.Box():
            return Bounded(space.low, space.high, space.shape, torch_dtype(space.dtype), device)
        case spaces.Discrete():
            return Categorical(space.n, space.start, (), torch_dtype(space.dtype), device)
        case spaces.MultiDiscrete():
            return Categorical(space.nvec, space.start, None, torch_dtype(space.dtype), device)
        case spaces.MultiBinary():
            return Binary(space.n, device=device)
        case spaces.Text():
            return Text(space.max_length, space.min_length, space.character_set, device=device)
        case spaces.Tuple() | spaces.Dict():
            return _composite(space, partial(from_space, device=device), device)
    raise DataError(
        f"{type(space).__name__} spaces are not supported. "
        "Use Box, Discrete, MultiDiscrete, MultiBinary, Text, Tuple or Dict."
    )


def spec_of_env(env: Any) -> EnvSpec:
    """An observation leaf that no spec can describe is `Unsupported`, for `spec.exclude`."""
    return EnvSpec(lenient_spec(env.observation_space), from_space(env.action_space))


def lenient_spec(space: spaces.Space[Any]) -> Spec:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _composite(space, lenient_spec)
    return from_space(space) if isinstance(space, SUPPORTED) else Unsupported(type(space).__name__)


def _composite(space: Any, spec_of: Callable[[Any], Spec], device: DeviceLike = None) -> Spec:
    is_tuple, inner = isinstance(space, spaces.Tuple), {}
    for key, part in enumerate(space) if is_tuple else space.items():
        if not (is_tuple or isinstance(key, str)):
            raise DataError(f"The keys of a Dict space must be strings, but one is {key!r}.")
        try:
            inner[str(key)] = spec_of(part)
        except DataError as error:
            raise DataError(f"In {str(key)!r}: {error}") from None
    return (TupleComposite if is_tuple else Composite)(inner, device=device)


def to_space(spec: Spec) -> spaces.Space[Any]:
    dtype: Any = getattr(spec, "numpy_dtype", None)
    match spec:
        case Bounded() | Unbounded():
            return spaces.Box(spec.lowest.copy(), spec.highest.copy(), tuple(spec.shape), dtype)
        case Categorical() if not spec.shape:
            return spaces.Discrete(int(spec.counts), start=int(spec.lowest), dtype=dtype)
        case Categorical():
            return spaces.MultiDiscrete(spec.counts, dtype=dtype, start=spec.lowest.copy())
        case Binary():
            return spaces.MultiBinary(spec.shape[0] if spec.sized_by_int else tuple(spec.shape))
        case Text() if not spec.shape:
            return spaces.Text(spec.max_length, min_length=spec.min_length, charset=spec.charset)
        case TupleComposite():
            return spaces.Tuple(to_space(part) for part in spec.values() if part is not None)
        case Composite():
            inner = [(name, to_space(spec[name])) for name in spec if spec[name] is not None]
            return spaces.Dict(inner, sort_keys=False)
    raise DataError(f"{spec!r} has no Gymnasium space.")
