"""Reading what a Gymnasium env gives. Workers use this, so it must not import torch."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.errors import DataError
from rlx.util.arrays import as_number, open_bounds

Path = tuple[str, ...]


class Nesting(gym.Env[Any, Any]):
    """An env around another library's."""

    def inner_layers(self) -> list[Any]:
        raise NotImplementedError


def layers(env: gym.Env[Any, Any]) -> list[Any]:
    """The env's wrappers from the outside in, and the env itself."""
    if isinstance(env, gym.Wrapper):
        return [env, *layers(env.env)]
    return [env, *env.inner_layers()] if isinstance(env, Nesting) else [env]


def sampled_space(space: gym.Space[Any], seed: int) -> gym.Space[Any]:
    """A seeded copy to draw random actions from. An env may draw from its own, or replace it."""
    own = as_space(assembled(space, _opened))
    own.seed(seed)
    return own


def _opened(_: Path, space: gym.Space[Any]) -> gym.Space[Any]:
    if isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating):
        dtype: Any = space.dtype
        return gym.spaces.Box(*open_bounds(space.low, space.high), None, dtype)
    return copy.deepcopy(space)


def assembled(
    space: gym.Space[Any], leaf_at: Callable[[Path, gym.Space[Any]], Any], path: Path = ()
) -> Any:
    """A value that is nested as `space` is. `leaf_at` takes each leaf's path and space."""
    if isinstance(space, gym.spaces.Dict):
        return {key: assembled(part, leaf_at, (*path, key)) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(assembled(part, leaf_at, (*path, str(i))) for i, part in enumerate(space))
    return leaf_at(path, space)


def as_space(parts: Any) -> gym.Space[Any]:
    """From spaces in dicts and tuples, as `assembled` nests them."""
    if isinstance(parts, dict):
        return gym.spaces.Dict([(key, as_space(part)) for key, part in parts.items()])
    return gym.spaces.Tuple(map(as_space, parts)) if isinstance(parts, tuple) else parts


def leaves_of(space: gym.Space[Any]) -> dict[Path, gym.Space[Any]]:
    leaves: dict[Path, gym.Space[Any]] = {}
    assembled(space, leaves.setdefault)
    return leaves


def as_env_takes(action: NDArray[Any], space: gym.Space[Any]) -> Any:
    """A copy, which the env may keep. A Discrete's is a scalar, which envs use as a key."""
    return np.array(action)[()] if isinstance(space, gym.spaces.Discrete) else np.array(action)


def reset(env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise DataError("reset() must return (observation, info), as Gymnasium's envs do.")
    return result


def step(env: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:
        # The first to unpack the result may be one of Gymnasium's wrappers.
        if "(expected 5, got 4)" not in str(error):
            raise
        raise DataError(
            "step() returns the old Gym's four values, but must return (observation, reward, "
            "terminated, truncated, info)."
        ) from None
    return observation, as_number(reward, "The reward"), bool(terminated), bool(truncated), info


def pick(value: Any, path: Sequence[str]) -> Any:
    """The leaf at `path` in a value as Gymnasium gives it, where a tuple's keys are numerals."""
    try:
        for key in path:
            value = value[int(key) if isinstance(value, tuple | list) else key]
    except (LookupError, TypeError, ValueError):
        raise DataError(f"The observation lacks the leaf {list(path)} of its space.") from None
    return value
