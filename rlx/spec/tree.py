"""Nested values: a tensor, an array of text, or a TensorDict of these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import NonTensorData, NonTensorStack, TensorDict, TensorDictBase, is_tensorclass

Array = NDArray[Any]
Path = tuple[str, ...]
Leaves = dict[Path, Array]
"""How envs, datasets and buffers pass nested values. A bare leaf's path is ()."""


def leaf_name(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def is_nested(value: Any) -> bool:
    return isinstance(value, Mapping | TensorDictBase) and not isinstance(value, NonTensorStack)


def children(value: Any) -> dict[str, Any]:
    """A mapping's entries, with a TensorDict's text as arrays of strings."""
    return {key: _unwrapped(child) for key, child in value.items()}


def pack(entries: Mapping[str, Any], batch_size: Sequence[int]) -> TensorDict:
    """The inverse of `children`. Plain mappings among the entries become TensorDicts too."""
    return TensorDict(
        {key: _wrapped(entry, batch_size) for key, entry in entries.items()},
        batch_size=tuple(batch_size),
    )


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if is_nested(value):
        for key, child in children(value).items():
            yield from walk(child, (*path, key))
    else:
        yield path, value


def map_leaves(function: Callable[..., Any], batch_size: Sequence[int], *values: Any) -> Any:
    """Applies `function` to the values' matching leaves, whose results have `batch_size`."""
    if not is_nested(values[0]):
        return function(*values)
    levels = [children(value) for value in values]
    return pack(
        {
            key: map_leaves(function, batch_size, *(level[key] for level in levels))
            for key in levels[0]
        },
        batch_size,
    )


def nest(leaves: Mapping[Path, Array | torch.Tensor], batch_size: Sequence[int]) -> Any:
    """The tensor or TensorDict that shares its memory with `leaves`."""
    if () in leaves:
        return to_tensor(leaves[()])
    root: dict[str, Any] = {}
    for (*parents, last), array in leaves.items():
        level = root
        for key in parents:
            level = level.setdefault(key, {})
        level[last] = to_tensor(array)
    return pack(root, batch_size)


def to_leaves(value: Any) -> Leaves:
    return {path: to_array(leaf) for path, leaf in walk(value)}


def to_tensor(array: Array | torch.Tensor) -> Any:
    """Text stays an array, since tensors cannot hold it."""
    stays = isinstance(array, torch.Tensor) or array.dtype.kind in "OUS"
    return array if stays else torch.from_numpy(array)


def to_array(leaf: Any) -> Array:
    return leaf.numpy(force=True) if isinstance(leaf, torch.Tensor) else np.asarray(leaf)


def _unwrapped(child: Any) -> Any:
    if isinstance(child, NonTensorStack) or is_tensorclass(child):
        return np.array(child.tolist(), dtype=object)
    return child


def _wrapped(entry: Any, batch_size: Sequence[int]) -> Any:
    if isinstance(entry, torch.Tensor | TensorDictBase):
        return entry
    if isinstance(entry, Mapping):
        return pack(entry, batch_size)
    text = np.asarray(entry, dtype=object)
    if text.ndim == 0 or text.size == 0:
        return NonTensorData(text.item() if text.size else "", batch_size=text.shape)
    return NonTensorStack.from_list(text.tolist())
