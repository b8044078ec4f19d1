"""The checks behind the batches' constructors. Each reads every row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlx.batch.step_type import StepType, step_types
from rlx.errors import mismatch
from rlx.spec import Binary, Categorical, EnvSpec, Spec, tree
from rlx.spec.leaves import check_finite
from rlx.spec.tree import Array
from rlx.util.arrays import first_offender

FLAG = Binary((), dtype=torch.bool)


def check_steps(spec: EnvSpec, fields: Mapping[str, Any]) -> torch.Size:
    """Checks the fields that every batch has, and gives the batch size, which is the reward's."""
    if not isinstance(spec, EnvSpec):
        raise mismatch("spec", f"type {type(spec).__name__}", "type EnvSpec", "a batch")
    reward = _tensor(fields["reward"], "reward")
    if reward.is_complex():
        raise mismatch("reward", f"dtype {reward.dtype}", "a real dtype", "a batch")
    for name in ("terminated", "truncated"):
        FLAG.check_layout(fields[name], None, name, "an end flag")
    # Where both flags agree against it, the reward is the odd one out.
    if fields["terminated"].shape == fields["truncated"].shape:
        _same_shape(reward, "reward", fields["terminated"].shape, "the end flags")
    for name in ("terminated", "truncated"):
        _same_shape(fields[name], name, reward.shape, "the reward")
    check_finite(tree.to_array(reward.cpu().double()), "reward", "a batch")

    for name in ("observation", "action", "next_observation"):
        kind = name.removeprefix("next_")
        _check_field(getattr(spec, kind), fields[name], reward.shape, name, f"the {kind} spec")
    for name, value in fields.items():
        for path, leaf in tree.walk(value):
            if isinstance(leaf, torch.Tensor) and leaf.device != reward.device:
                has, wanted = f"device {leaf.device}", f"device {reward.device}"
                raise mismatch(tree.leaf_name(name, path), has, wanted, "the reward")
    return reward.shape


def checked_rows(values: Any, size: torch.Size, name: str, source: str) -> Any:
    """Free-form values, such as infos, as a TensorDict with a row for each of `size`."""
    values = {} if values is None else values
    if not tree.is_nested(values):
        raise mismatch(name, f"type {type(values).__name__}", "type TensorDict", source)
    entries = {}
    for key, value in tree.children(values).items():
        thing = tree.leaf_name(name, (key,))
        if tree.is_nested(value):
            entries[key] = checked_rows(value, size, thing, source)
            continue
        leaf = value if isinstance(value, torch.Tensor) else tree.to_tensor(np.array(value))
        if tuple(leaf.shape[: len(size)]) != tuple(size):
            has = f"batch size {tuple(leaf.shape[: len(size)])}"
            raise mismatch(thing, has, f"batch size {tuple(size)}", source)
        entries[key] = leaf
    return tree.pack(entries, size)


def checked_step_type(
    given: Any, first: Array | None, terminated: torch.Tensor, truncated: torch.Tensor
) -> torch.Tensor:
    """The step types that the flags imply. Without `first`, only `given` can mark a FIRST."""
    if given is not None:
        _same_shape(_tensor(given, "step_type"), "step_type", terminated.shape, "the reward")
        if given.is_floating_point():
            raise mismatch("step_type", f"dtype {given.dtype}", "an integer dtype", "StepType")
        given = tree.to_array(given)
        Categorical(len(StepType)).check_values(given, "step_type", "StepType")
    if first is None:
        first = np.zeros(terminated.shape, bool) if given is None else given == StepType.FIRST
    implied = step_types(first, tree.to_array(terminated), tree.to_array(truncated))
    if given is not None and (wrong := given != implied).any():
        wanted = f"the value {implied[wrong][0]} ({StepType(implied[wrong][0]).name})"
        raise mismatch("step_type", first_offender(given, wrong), wanted, "the episodes' ends")
    return torch.from_numpy(implied).to(terminated.device)


def checked_lengths(lengths: Any, fields: Mapping[str, Any]) -> Array:
    """Checks that `lengths` divides the steps into episodes, each with an end flag last."""
    size, counts = tuple(fields["reward"].shape), tree.to_array(lengths)
    if len(size) != 1:
        raise mismatch("reward", f"shape {size}", "one axis", "an EpisodeBatch")
    if counts.ndim != 1:
        raise mismatch("lengths", f"shape {counts.shape}", "one axis", "an EpisodeBatch")
    if counts.dtype.kind not in "iu":
        raise mismatch("lengths", f"dtype {counts.dtype}", "an integer dtype", "an EpisodeBatch")
    if (empty := counts < 1).any():
        raise mismatch("lengths", first_offender(counts, empty), "positive values", "an episode")
    if counts.sum() != size[0]:
        raise mismatch("lengths", f"sum {counts.sum()}", f"sum {size[0]}", "the batch size")

    counts = counts.astype(np.int64)
    ends = counts.cumsum()
    last = np.zeros(size, bool)
    last[ends - 1] = True
    ended = tree.to_array(fields["terminated"] | fields["truncated"])
    if (wrong := np.flatnonzero(ended != last)).size:
        episode = int(np.searchsorted(ends, wrong[0], side="right"))
        step = wrong[0] - ends[episode] + counts[episode]
        has = f"an end flag at step {step}" if ended[wrong[0]] else "no end flag"
        wanted = f"one at its last step ({counts[episode] - 1}) alone"
        raise mismatch(f"episode {episode}", has, wanted, "lengths")
    return counts


def _check_field(spec: Spec, value: Any, size: torch.Size, name: str, source: str) -> None:
    spec.check_layout(value, None, name, source)
    values = dict(tree.walk(value))
    for path, leaf in spec.leaves():
        shape = np.shape(values[path])
        if (found := tuple(shape[: len(shape) - len(leaf.shape)])) != tuple(size):
            has, wanted = f"batch size {found}", f"batch size {tuple(size)}"
            raise mismatch(tree.leaf_name(name, path), has, wanted, "the reward")
    spec.check_values(value, name, source)


def _tensor(value: Any, name: str) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise mismatch(name, f"type {type(value).__name__}", "type Tensor", "a batch")
    return value


def _same_shape(value: torch.Tensor, name: str, shape: torch.Size, source: str) -> None:
    if value.shape != shape:
        raise mismatch(name, f"shape {tuple(value.shape)}", f"shape {tuple(shape)}", source)
