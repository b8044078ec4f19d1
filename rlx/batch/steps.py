"""A batch of transitions."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self, TypeVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlx.batch import checks
from rlx.device import sent
from rlx.errors import DataError, mismatch
from rlx.spec import EnvSpec, tree
from rlx.spec.base import as_device
from rlx.spec.env_spec import narrowed
from rlx.util import unsigned

REQUIRED = ("observation", "action", "reward", "next_observation", "terminated", "truncated")
FIELDS = (*REQUIRED, "step_type", "info", "extras")
BatchT = TypeVar("BatchT")
LEFT_OUT: Any = None  # the default of a field that the constructor then fills in


def changed_in_place(kind: type[BatchT]) -> type[BatchT]:
    """Lets `batch.reward += bonus` pass, which assigns the same tensor again."""

    def assign(batch: Any, name: str, value: Any) -> None:
        if vars(batch).get(name) is not value or value is None:
            raise dataclasses.FrozenInstanceError(
                f"A batch's {name} cannot be assigned. Change it in place, as in batch.reward += "
                "bonus or batch.reward.copy_(new), or use dataclasses.replace."
            )

    kind.__setattr__ = assign  # type: ignore[method-assign]
    return kind


@changed_in_place
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TimeStepBatch:
    """Transitions with a batch shape B, which is the reward's shape.

    `next_observation` is the true successor, also at an episode's end. Only `terminated` cancels
    a bootstrap; either flag ends the episode.
    """

    spec: EnvSpec
    observation: Any  # (*B, *spec.observation.shape): a tensor, or a TensorDict if nested
    action: Any  # (*B, *spec.action.shape)
    reward: Tensor  # (*B), of any real dtype
    next_observation: Any  # as observation
    terminated: Tensor  # (*B), bool
    truncated: Tensor  # (*B), bool
    step_type: Tensor = LEFT_OUT  # (*B), int8 values of StepType
    info: Any = LEFT_OUT  # the env's: a TensorDict, which may be given as a mapping
    extras: TensorDict = LEFT_OUT  # the algorithm's and the sampler's

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in REQUIRED}
        size = checks.check_steps(self.spec, given)
        vars(self).update(
            {name: tree.map_leaves(lambda leaf: leaf, size, given[name]) for name in REQUIRED},
            step_type=checks.checked_step_type(
                self.step_type, None, self.terminated, self.truncated
            ),
            info=checks.checked_rows(self.info, size, "info", "the reward"),
            extras=checks.checked_rows(self.extras, size, "extras", "the reward"),
        )

    @classmethod
    def unchecked(cls, **fields: Any) -> Self:
        """A batch from data that was checked where it entered. Every field must be given."""
        batch = object.__new__(cls)
        vars(batch).update(fields)
        return batch

    @property
    def batch_size(self) -> torch.Size:
        return self.reward.shape

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, index: Any) -> "TimeStepBatch":
        """The steps at `index`, which addresses the batch axes alone."""
        positions = torch.arange(self.reward.numel()).view(self.batch_size)
        index = index.cpu() if isinstance(index, Tensor) else index
        rows, axes = positions[index], len(self.batch_size)

        def take(leaf: Any) -> Any:
            flat = leaf.reshape(positions.numel(), *leaf.shape[axes:])
            return flat[rows.numpy()] if isinstance(flat, np.ndarray) else flat[rows]

        if isinstance(index, slice) and (index.step or 1) > 0:
            return self._mapped(lambda leaf: leaf[index], rows.shape)  # a view, not a copy
        return self._mapped(take, rows.shape)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or self.spec != vars(other)["spec"]:
            return False
        ours, theirs = (
            tree.to_leaves({name: v for name, v in vars(batch).items() if name != "spec"})
            for batch in (self, other)
        )
        return ours.keys() == theirs.keys() and all(
            np.array_equal(leaf, theirs[path]) for path, leaf in ours.items()
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_size={tuple(self.batch_size)}, spec={self.spec})"

    def to(self, device: torch.device | str) -> Self:
        """The batch on `device`. MPS has no float64, so on the way there it becomes float32."""
        target, spec = as_device(device), self.spec
        if target == self.reward.device:
            return self
        if target.type == "mps":
            spec = EnvSpec(narrowed(spec.observation), narrowed(spec.action))

        def move(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            narrow = target.type == "mps" and leaf.dtype == torch.float64
            return sent(leaf.float() if narrow else leaf, target)

        fields = {name: value for name, value in vars(self).items() if name != "spec"}
        moved = {n: tree.map_leaves(move, np.shape(v), v) for n, v in fields.items()}
        return self.unchecked(spec=spec.to(target), **moved)

    @classmethod
    def concatenate(cls, batches: Iterable["TimeStepBatch"]) -> Self:
        """Joins batches of one spec along their first axis."""
        if not (parts := list(batches)):
            raise DataError("There are no batches to concatenate.")
        for number, part in enumerate(parts):
            if not isinstance(part, cls):
                has, wanted = f"type {type(part).__name__}", f"type {cls.__name__}"
                raise mismatch(f"batch {number}", has, wanted, "the result")
            if part.spec != parts[0].spec:
                raise mismatch(f"batch {number}", f"{part.spec}", f"{parts[0].spec}", "batch 0")
        names = [field.name for field in dataclasses.fields(cls) if field.name != "spec"]
        joined = {name: join([getattr(part, name) for part in parts], name) for name in names}
        return cls.unchecked(spec=parts[0].spec, **joined)

    def split(self, sizes: int | Sequence[int] = 1) -> list[Self]:
        """Parts of so many steps each. It undoes `concatenate`."""
        spans = split_spans(sizes, len(self))
        return [self.unchecked(**vars(self[start:stop])) for start, stop in spans]

    def to_tensordict(self) -> TensorDict:
        return tree.pack({name: getattr(self, name) for name in FIELDS}, self.batch_size)

    @classmethod
    def from_tensordict(cls, spec: EnvSpec, values: TensorDict) -> Self:
        return cls(spec, **known_fields(tree.children(values), FIELDS))

    def to_list(self) -> list[dict[str, Any]]:
        """A dict of NumPy values a step, by field name."""
        return [numpy_fields(self[index]) for index in range(len(self))]

    @classmethod
    def from_list(cls, spec: EnvSpec, items: Iterable[Mapping[str, Any]]) -> Self:
        """From a dict a step, with values as an env gives them."""
        steps = [encoded_fields(spec, known_fields(step, FIELDS)) for step in items]
        if not steps:
            raise DataError("A batch cannot be made from an empty list.")
        return cls(spec, **tree.children(join(steps, "step", stack=True)))

    def masked(self, mask: Tensor) -> "TimeStepBatch":
        """The batch with zeros where `mask` is false, and the mask in `extras["mask"]`."""

        def blank(leaf: Any) -> Any:
            keep = mask.view(*mask.shape, *[1] * (leaf.ndim - mask.ndim))
            if isinstance(leaf, np.ndarray):
                return np.where(keep.cpu().numpy(), leaf, "")
            return unsigned.where(keep, leaf, leaf.new_zeros(()))

        batch = self._mapped(blank, mask.shape)
        batch.extras["mask"] = mask
        return batch

    def _mapped(self, function: Callable[[Any], Any], size: torch.Size) -> "TimeStepBatch":
        fields = {name: tree.map_leaves(function, size, getattr(self, name)) for name in FIELDS}
        return TimeStepBatch.unchecked(spec=self.spec, **fields)


def split_spans(sizes: int | Sequence[int], total: int) -> list[tuple[int, int]]:
    if isinstance(sizes, int):
        if sizes < 1:
            raise ValueError(f"Parts must have a size of at least 1, not {sizes}.")
        return [(start, min(start + sizes, total)) for start in range(0, total, sizes)]
    if sum(sizes) != total or min(sizes, default=0) < 0:
        wanted = f"sizes that add up to {total}"
        raise mismatch("the split", f"sizes {list(sizes)}", wanted, "the batch")
    return list(pairwise(accumulate(map(int, sizes), initial=0)))


def join(values: Sequence[Any], name: str, stack: bool = False) -> Any:
    """Concatenates or stacks nested values, which must have the same leaves."""
    skip = 0 if stack else 1
    layouts = [{path: np.shape(leaf)[skip:] for path, leaf in tree.walk(v)} for v in values]
    for number, layout in enumerate(layouts):
        if layout != layouts[0]:
            odd = {path for path in layout | layouts[0] if layout.get(path) != layouts[0].get(path)}
            has, wanted = (
                f"shape {tuple(found[min(odd)])}" if min(odd) in found else "no value"
                for found in (layout, layouts[0])
            )
            raise mismatch(f"{tree.leaf_name(name, min(odd))} {number}", has, wanted, "the first")

    def combine(*leaves: Any) -> Any:
        if isinstance(leaves[0], Tensor):
            return torch.stack(leaves) if stack else torch.cat(leaves)
        return tree.to_tensor(np.stack(leaves) if stack else np.concatenate(leaves))

    first = values[0]
    inner = () if stack or not tree.is_nested(first) else first.batch_size[1:]
    rows = len(values) if stack else sum(len(value) for value in values)
    return tree.map_leaves(combine, (rows, *inner), *values)


def known_fields(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if not set(REQUIRED) <= given.keys() <= set(names):
        wanted = f"fields {list(REQUIRED)} and none beyond {list(names[len(REQUIRED) :])}"
        raise mismatch("the input", f"fields {list(given)}", wanted, "a batch")
    return dict(given)


def encoded_fields(spec: EnvSpec, fields: Mapping[str, Any]) -> dict[str, Any]:
    """NumPy or Python values as tensors."""
    specs = {"observation": spec.observation, "next_observation": spec.observation}
    specs["action"] = spec.action

    def encode(name: str, value: Any) -> Any:
        if name in specs:
            return specs[name].encode(value)
        return tree.map_leaves(lambda leaf: tree.to_tensor(tree.to_array(leaf).copy()), (), value)

    return {name: encode(name, value) for name, value in fields.items()}


def numpy_fields(batch: TimeStepBatch) -> dict[str, Any]:
    fields = {name: to_numpy(getattr(batch, name)) for name in FIELDS}
    return fields | {
        "observation": batch.spec.observation.to_numpy(batch.observation),
        "action": batch.spec.action.to_numpy(batch.action),
        "next_observation": batch.spec.observation.to_numpy(batch.next_observation),
    }


def to_numpy(value: Any) -> Any:
    if tree.is_nested(value):
        return {key: to_numpy(child) for key, child in tree.children(value).items()}
    return tree.to_array(value).copy()[()]
