"""The spaces of imported episodes: taken from the data, or an env's, which the data must fit."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from rlx.datasets.logs.log import Array, Log, Spool
from rlx.datasets.logs.roles import Field
from rlx.envs.gym_values import leaves_of
from rlx.errors import ConfigError, DataError
from rlx.util.progress import notice

Space = gym.Space[Any]
Actions = Literal["auto", "discrete", "continuous"]
MOST_CHOICES = 256  # more whole numbers than this are taken for a quantity


def observation_space(logs: Sequence[Log]) -> Space:
    def leaf(spools: list[Spool]) -> Space:
        shape = spools[0].shape or (1,)
        if all(spool.dtype == np.uint8 for spool in spools):
            return gym.spaces.Box(0, 255, shape, np.uint8)
        return gym.spaces.Box(-np.inf, np.inf, shape, np.float32)

    return _nested({path: leaf(spools) for path, spools in _spools(logs, "observation").items()})


def action_space(logs: Sequence[Log], kind: Actions) -> Space:
    return _nested({path: _actions(each, kind) for path, each in _spools(logs, "action").items()})


def bounded_actions(logs: Sequence[Log], bounds: str) -> Space:
    """`bounds` is LOW:HIGH for all elements, or a list with one such for each."""
    found = action_space(logs, "continuous")
    if not isinstance(found, gym.spaces.Box):
        raise ConfigError("--action-bounds needs actions that are one array.")
    try:
        pairs = np.array([pair.split(":") for pair in bounds.split(",")], np.float32)
        low, high = np.broadcast_to(pairs, (found.low.size, 2)).T.reshape(2, *found.shape)
    except ValueError:
        raise ConfigError(
            f"Write --action-bounds=LOW:HIGH, or {found.low.size} such pairs with commas between."
        ) from None
    if (beyond := np.flatnonzero(~((low <= found.low) & (found.high <= high)))).size:
        span = f"{found.low.flat[beyond[0]]:g} to {found.high.flat[beyond[0]]:g}"
        raise DataError(f"Element {beyond[0]} of the actions goes from {span}, beyond {bounds}.")
    return gym.spaces.Box(low, high)


def fit_leaves(log: Log, space: Space) -> None:
    """Gives the observation an env's leaves, if their names or their shapes leave no doubt."""
    own, chosen = log.of("observation"), dict[Field, Field]()
    for path, leaf in leaves_of(space).items():
        alike = [other for other, spool in own.items() if spool.shape == leaf.shape]
        if path not in own and len(alike) != 1:
            return
        chosen[path] = path if path in own else alike[0]
    if len(set(chosen.values())) < len(chosen) or chosen.keys() == own.keys():
        return
    for role in ("observation", "next_observation"):
        spools = {path: log.fields.pop((role, *path)) for path in log.of(role)}
        for path, spool in spools.items():
            del log.names[role, *path]
            log.unused += [] if path in chosen.values() else spool.names
        for path in (path for path, source in chosen.items() if source in spools):
            log.fields[role, *path] = spool = spools[chosen[path]]
            log.names[role, *path] = spool.names


def require_fit(logs: Sequence[Log], role: str, space: Space, source: str) -> None:
    outside = sum((_rows_outside(log, role, space, source) for log in logs), Counter[str]())
    # They are kept as they are: envs overstep their own bounds, and clip the actions they get.
    for leaf, count in outside.items() if role != "next_observation" else ():
        notice(f"{count:,} {role}s lie outside {leaf}. Are the columns right?")


def _rows_outside(log: Log, role: str, space: Space, source: str) -> Counter[str]:
    """For each leaf of real numbers. Any other misfit is refused."""
    spools, leaves, outside = log.of(role), leaves_of(space), Counter[str]()
    if spools and spools.keys() != leaves.keys():
        mend = " ".join(f"{'.'.join((role, *path))}=..." for path in leaves)
        raise DataError(f"{log.source} does not fit {source}, which needs --map {mend}")
    for path, spool in spools.items():
        leaf = leaves[path]
        flat = len(spool.shape) < 2 and math.prod(spool.shape) == math.prod(leaf.shape or ())
        if leaf.shape is None or not (flat or spool.shape == leaf.shape):
            raise DataError(
                f"In {log.source}, {', '.join(spool.names)} has the shape {spool.shape or (1,)}, "
                f"but the {role} of {source} is {leaf}."
            )
        low, high = _bounds(leaf)
        is_real = np.issubdtype(leaf.dtype or int, np.floating)
        for start, block in spool.blocks():
            values = block.astype(np.float32) if is_real else block
            beyond = (values < low) | (values > high)
            if count := int(beyond.any(1).sum()):
                outside[str(leaf)] += count
            if not is_real and (odd := np.argwhere(beyond | (np.nan_to_num(block) % 1 != 0))).size:
                row, number = map(int, odd[0])
                what = f"is {block[row, number]:g}, which is not in {leaf}, the {role} of {source}"
                raise log.fault(spool, start + row, number, what)
    return outside


def _bounds(leaf: Any) -> tuple[Array, Array]:
    if isinstance(leaf, gym.spaces.Box):
        low, high = (
            x.astype(np.float32) if x.dtype.kind == "f" else x for x in (leaf.low, leaf.high)
        )
    elif isinstance(leaf, gym.spaces.MultiBinary):
        low, high = np.zeros(1), np.ones(1)
    else:
        counts = leaf.nvec if isinstance(leaf, gym.spaces.MultiDiscrete) else leaf.n
        low, high = leaf.start, leaf.start + counts - 1
    return np.ravel(low), np.ravel(high)


def _spools(logs: Sequence[Log], role: str) -> dict[Field, list[Spool]]:
    shapes = [{path: spool.shape or (1,) for path, spool in log.of(role).items()} for log in logs]
    for log, own in zip(logs, shapes, strict=True):
        if own != shapes[0]:
            raise DataError(f"The {role}s of {log.source} and {logs[0].source} differ in shape.")
    return {path: [log.fields[role, *path] for log in logs] for path in shapes[0]}


def _actions(spools: list[Spool], kind: Actions) -> Space:
    low, high, whole = np.array(np.inf), np.array(-np.inf), True
    for _, block in (each for spool in spools for each in spool.blocks()):
        values = block.astype(float)
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
        whole &= not (np.nan_to_num(values) % 1).any()
    shape = spools[0].shape or (1,)
    low, high = (np.reshape(bound, shape) for bound in (low, high))
    if kind == "discrete" and not (whole and np.max(high - low) < 2**31 > np.abs(low).max()):
        names = ", ".join(spools[0].names)
        raise DataError(f"{names} holds fractions or huge numbers, so it cannot be discrete.")
    # Counted from 0, since set points such as 1,000 to 1,010 are a quantity.
    is_small = whole and np.max(np.maximum(high, 0) - np.minimum(low, 0)) < MOST_CHOICES
    if kind == "discrete" or (kind == "auto" and is_small):
        counts, start = (high - low + 1).astype(np.int64), low.astype(np.int64)
        if kind == "auto":
            _refuse_gaps(spools, counts.ravel())
        if counts.size == 1:
            return gym.spaces.Discrete(counts.item(), start=start.item())
        return gym.spaces.MultiDiscrete(counts, start=start)
    return gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))


def _refuse_gaps(spools: list[Spool], counts: Array) -> None:
    """Values such as 40, 50 and 60 may be a quantity, and 41 may be no action at all."""
    taken = [np.empty(0)] * len(counts)
    for _, block in (each for spool in spools for each in spool.blocks()):
        taken = [np.union1d(old, new) for old, new in zip(taken, block.T, strict=True)]
    if never := int(counts.sum() - sum(np.isfinite(values).sum() for values in taken)):
        names = ", ".join(spools[0].names)
        raise DataError(
            f"{names} holds whole numbers, but {never:,} of the {counts.sum():,} choices in their "
            "range never occur. Add --actions continuous if it is a quantity, or --actions "
            "discrete if a policy may make all those choices (in Python, actions=...). Otherwise "
            "number the choices without gaps."
        )


def _nested(leaves: dict[Field, Space]) -> Space:
    if () in leaves:
        return leaves[()]
    return gym.spaces.Dict(
        {
            key: _nested({path[1:]: leaf for path, leaf in leaves.items() if path[0] == key})
            for key in dict.fromkeys(path[0] for path in leaves)
        }
    )
