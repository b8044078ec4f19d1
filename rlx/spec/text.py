"""The spec of strings."""

import string
from collections.abc import Iterable
from typing import Any

import numpy as np

from rlx.errors import mismatch
from rlx.spec.base import DeviceLike, Shape, Spec, as_device, as_size
from rlx.spec.leaves import seeded_by_torch
from rlx.spec.tree import Array


class Text(Spec):
    """A string over `charset`. One value is a `str`; a batch is a NumPy array of them."""

    def __init__(
        self,
        max_length: int,
        min_length: int = 1,
        charset: Iterable[str] = string.ascii_letters + string.digits,
        shape: Shape = (),
        device: DeviceLike = None,
    ) -> None:
        if not 0 <= min_length <= max_length:
            raise ValueError(f"Text cannot be from {min_length} to {max_length} characters long.")
        self.max_length, self.min_length = max_length, min_length
        self.charset = "".join(sorted(set(charset)))
        if not self.charset:
            raise ValueError("Text needs at least one character in its charset.")
        self.shape, self.device = as_size(shape), as_device(device)

    @property
    def dtype(self) -> type[str]:
        return str

    def rand(self, shape: Shape = ()) -> Any:
        rng = seeded_by_torch()

        def draw(_: str) -> str:
            length = rng.integers(self.min_length, self.max_length, endpoint=True)
            return "".join(self.charset[i] for i in rng.integers(len(self.charset), size=length))

        return np.frompyfunc(draw, 1, 1)(self.zero(shape))

    def zero(self, shape: Shape = ()) -> Any:
        return np.full((*as_size(shape), *self.shape), "", dtype=object)[()]

    def project(self, value: Any) -> Any:
        return np.frompyfunc(self._nearest, 1, 1)(self.conform(value, None, "value", "the spec"))

    def encode(self, value: Any) -> Any:
        return self.conform(value, None, "value", "the spec")[()]

    def to_numpy(self, value: Any) -> Any:
        return self.encode(value)

    def conform(self, value: Any, batch: Shape | None, thing: str, source: str) -> Array:
        strings = isinstance(value, str | list | tuple | np.ndarray)
        array = np.array(value if strings else None, dtype=object)
        for item in array.flat:
            if not isinstance(item, str):
                found = type(item if strings else value).__name__
                raise mismatch(thing, f"type {found}", "type str", source)
        self._check_shape(array.shape, batch, thing, source)
        return array

    def check_layout(self, value: Any, batch: Shape | None, thing: str, source: str) -> None:
        self.conform(value, batch, thing, source)

    def check_values(self, value: Any, thing: str, source: str) -> None:
        """Any string will do: nothing learns from text, and real envs stray from their charset."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return (
            f"Text(max_length={self.max_length}, min_length={self.min_length}, "
            f"charset={self.charset!r}, shape={tuple(self.shape)}, device={self.device})"
        )

    def _nearest(self, text: str) -> str:
        kept = "".join(character for character in text if character in self.charset)
        return kept[: self.max_length].ljust(self.min_length, self.charset[0])


class Unsupported(Text):
    """Holds the place of a leaf of another kind of space, until it is excluded or refused."""

    def __init__(self, space: str) -> None:
        super().__init__(max_length=1)
        self.space = space
