"""The spec of nested values."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import torch
from tensordict import TensorDict

from rlx.errors import mismatch
from rlx.spec import tree
from rlx.spec.base import DeviceLike, Shape, Spec, as_device, as_size
from rlx.spec.tree import Path

Key = str | tuple[str, ...]


class Composite(Spec):
    """Specs by name, nested to any depth. Its values are TensorDicts.

    `shape` is a batch shape that leads every leaf's shape, and all leaves are on one device. A
    key is any string, or a tuple of them that reaches into inner Composites. None holds a place.
    """

    def __init__(
        self,
        mapping: "Mapping[Any, Any] | Composite | None" = None,
        /,
        *,
        shape: Shape = (),
        device: DeviceLike = None,
        **specs: Any,
    ) -> None:
        if isinstance(shape, Spec) or isinstance(device, Spec):
            raise TypeError('To name a leaf "shape" or "device", put it in the mapping.')
        self.shape = as_size(shape)
        self.device = None if device is None else as_device(device)
        self._specs: dict[str, Spec | None] = {}
        self._parent: Composite | None = None
        self.locked = False
        self.update(mapping or {}).update(specs)

    @property
    def dtype(self) -> Any:
        """The dtype that all leaves share, or None."""
        dtypes = {leaf.dtype for _, leaf in self.leaves()}
        return dtypes.pop() if len(dtypes) == 1 else None

    def __getitem__(self, key: Key) -> Any:
        found: Any = self
        for name in _path(key):
            if not isinstance(found, Composite) or name not in found._specs:
                raise KeyError(key)
            found = found._specs[name]
        return found

    def __setitem__(self, key: Key, spec: "Spec | Mapping[Any, Any] | None") -> None:
        name, *rest = _path(key)
        inner = self._specs.get(name)
        if not rest:
            self._refuse_if_locked()
            self._specs[name] = self._admitted(name, spec)
        elif inner is None:
            self[name] = {tuple(rest): spec}
        elif isinstance(inner, Composite):
            inner[tuple(rest)] = spec
        else:
            raise KeyError(f"{name!r} is a leaf, so {key!r} cannot be set")

    def __delitem__(self, key: Key) -> None:
        if key not in self:
            raise KeyError(key)
        *parents, name = _path(key)
        owner = self[tuple(parents)] if parents else self
        owner._refuse_if_locked()
        del owner._specs[name]

    def __contains__(self, key: Key) -> bool:
        try:
            self[key]
        except KeyError:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def get(self, key: Key, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(
        self, include_nested: bool = False, leaves_only: bool = False
    ) -> list[tuple[Key, Any]]:
        """Top-level keys are strings, and nested ones tuples."""
        found: list[tuple[Key, Any]] = []
        for name, spec in self._specs.items():
            if not (leaves_only and isinstance(spec, Composite)):
                found.append((name, spec))
            if include_nested and isinstance(spec, Composite):
                found += [((name, *_path(k)), inner) for k, inner in spec.items(True, leaves_only)]
        return found

    def keys(self, include_nested: bool = False, leaves_only: bool = False) -> list[Key]:
        return [key for key, _ in self.items(include_nested, leaves_only)]

    def values(self, include_nested: bool = False, leaves_only: bool = False) -> list[Any]:
        return [spec for _, spec in self.items(include_nested, leaves_only)]

    def update(self, other: "Mapping[Any, Any] | Composite") -> Self:
        """Sets each of `other`'s keys, merging inner Composites instead of replacing them."""
        for key, spec in other.items():
            inner = self.get(key)
            if isinstance(inner, Composite) and isinstance(spec, Composite | Mapping):
                inner.update(spec)
            else:
                self[key] = spec
        return self

    def lock_(self, recurse: bool = False) -> Self:
        """Refuses changes to this level, and with `recurse` to the inner Composites too."""
        return self._set_lock(True, recurse)

    def unlock_(self, recurse: bool = False) -> Self:
        return self._set_lock(False, recurse)

    def leaves(self) -> Iterator[tuple[Path, Spec]]:
        for name, spec in sorted(self._present().items()):
            for path, leaf in spec.leaves():
                yield (name, *path), leaf

    def to(self, device: torch.device | str) -> Self:
        moved = type(self)(shape=self.shape, device=as_device(device))
        return moved.update({n: s if s is None else s.to(device) for n, s in self._specs.items()})

    def rand(self, shape: Shape = ()) -> TensorDict:
        return self._build(shape, lambda _, spec: spec.rand(shape))

    def zero(self, shape: Shape = ()) -> TensorDict:
        return self._build(shape, lambda _, spec: spec.zero(shape))

    def project(self, value: Any) -> TensorDict:
        entries = self._entries(value, "value", "the spec")
        return self._build(self._batch_of(value), lambda name, spec: spec.project(entries[name]))

    def encode(self, value: Any) -> TensorDict:
        entries = self._entries(value, "value", "the spec")
        return self._build(self._batch_of(value), lambda name, spec: spec.encode(entries[name]))

    def to_numpy(self, value: Any) -> Any:
        entries = self._entries(value, "value", "the spec")
        return {name: spec.to_numpy(entries[name]) for name, spec in self._present().items()}

    def check_layout(self, value: Any, batch: Shape | None, thing: str, source: str) -> None:
        entries = self._entries(value, thing, source)
        batch = self._batch_of(value) if batch is None else batch
        for name, spec in self._present().items():
            spec.check_layout(entries[name], batch, tree.leaf_name(thing, (name,)), source)

    def check_values(self, value: Any, thing: str, source: str) -> None:
        entries = self._entries(value, thing, source)
        for name, spec in self._present().items():
            spec.check_values(entries[name], tree.leaf_name(thing, (name,)), source)

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is type(self)
            and isinstance(other, Composite)
            and (self.shape, self.device, self._specs) == (other.shape, other.device, other._specs)
        )

    def __repr__(self) -> str:
        lines = "".join(f"{name!r}: {spec!r},\n" for name, spec in self._specs.items())
        body = f"\n{textwrap.indent(lines, '    ')}" if lines else ""
        return f"{type(self).__name__}({{{body}}}, shape={tuple(self.shape)}, device={self.device})"

    def _present(self) -> dict[str, Spec]:
        return {name: spec for name, spec in self._specs.items() if spec is not None}

    def _entries(self, value: Any, thing: str, source: str) -> dict[str, Any]:
        if not tree.is_nested(value):
            raise mismatch(thing, f"type {type(value).__name__}", "type TensorDict", source)
        entries, wanted = tree.children(value), self._present()
        if not wanted.keys() <= entries.keys() <= self._specs.keys():
            raise mismatch(thing, f"keys {sorted(entries)}", f"keys {sorted(wanted)}", source)
        return entries

    def _batch_of(self, value: Any) -> torch.Size:
        """The axes in front of this spec's own, as the first leaf has them."""
        for name, spec in self._present().items():
            if any(spec.leaves()):
                entry = self._entries(value, "value", "the spec")[name]
                if isinstance(spec, Composite):
                    return spec._batch_of(entry)
                shape = entry.shape if hasattr(entry, "shape") else tree.to_array(entry).shape
                return as_size(shape[: max(len(shape) - len(spec.shape), 0)])
        shape = getattr(value, "batch_size", self.shape)
        return as_size(shape[: len(shape) - len(self.shape)])

    def _build(self, batch: Shape, make: Callable[[str, Spec], Any]) -> TensorDict:
        size = (*as_size(batch), *self.shape)
        entries = {name: make(name, spec) for name, spec in self._present().items()}
        for name, spec in self._present().items():
            if not isinstance(spec, Composite):
                spec.check_layout(entries[name], batch, f"value[{name!r}]", "the other leaves")
            elif not any(spec.leaves()):
                entries[name] = spec.zero(batch)  # with no leaf, it cannot tell the batch shape
        values = tree.pack(entries, size)
        return values if self.device is None else values.to(self.device)

    def _admitted(self, name: str, spec: Any) -> Spec | None:
        """What to store for `spec`. Inner Composites are copied, so that each has one parent."""
        if spec is None:
            return None
        if isinstance(spec, Composite):
            shape = spec.shape if len(spec.shape) >= len(self.shape) else self.shape
            spec = type(spec)(spec, shape=shape, device=self.device or spec.device)
        elif isinstance(spec, Mapping):
            spec = Composite(spec, shape=self.shape, device=self.device)
        if not isinstance(spec, Spec):
            raise TypeError(f"{name!r} must be a spec, a mapping or None, not {type(spec)}.")
        if spec.shape[: len(self.shape)] != self.shape:
            wanted = f"a shape that starts with {tuple(self.shape)}"
            raise mismatch(repr(name), f"shape {tuple(spec.shape)}", wanted, "the Composite")
        if self.device is None and spec.device is not None:
            self._root()._adopt(spec.device)
        if spec.device != self.device:
            has, wanted = f"device {spec.device}", f"device {self.device}"
            raise mismatch(repr(name), has, wanted, "the Composite")
        if isinstance(spec, Composite):
            spec._parent = self
        return spec

    def _root(self) -> "Composite":
        return self if self._parent is None else self._parent._root()

    def _adopt(self, device: torch.device) -> None:
        for spec in [self, *self.values(include_nested=True)]:
            if isinstance(spec, Composite):
                spec.device = device

    def _set_lock(self, locked: bool, recurse: bool) -> Self:
        for spec in [self, *self.values(include_nested=True)] if recurse else [self]:
            if isinstance(spec, Composite):
                spec.locked = locked
        return self

    def _refuse_if_locked(self) -> None:
        if self.locked:
            raise RuntimeError("This Composite is locked. Call unlock_() before changing it.")


class TupleComposite(Composite):
    """A Composite that stands for a Gymnasium Tuple, with the keys "0", "1" and so on."""

    def to_numpy(self, value: Any) -> Any:
        return tuple(super().to_numpy(value).values())

    def _entries(self, value: Any, thing: str, source: str) -> dict[str, Any]:
        if isinstance(value, tuple | list):
            value = {str(position): entry for position, entry in enumerate(value)}
        return super()._entries(value, thing, source)


def map_specs(spec: Spec, function: Callable[[Path, Any], Spec | None], path: Path = ()) -> Any:
    """A spec of the same structure with each leaf replaced, or left out where None is given."""
    if not isinstance(spec, Composite):
        return function(path, spec)
    inner = {name: map_specs(s, function, (*path, name)) for name, s in spec._present().items()}
    kept = {name: s for name, s in inner.items() if s is not None and any(s.leaves())}
    return (type(spec) if len(kept) == len(spec) else Composite)(kept, shape=spec.shape)


def _path(key: Key) -> Path:
    path = key if isinstance(key, tuple) else (key,)
    if not path or not all(isinstance(name, str) for name in path):
        raise TypeError(f"A key is a string or a tuple of strings, not {key!r}.")
    return path


def tree_of(leaves: Mapping[Path, Spec]) -> Spec:
    """The spec with these leaves. A bare leaf's path is ()."""
    return leaves[()] if () in leaves else Composite(leaves)
