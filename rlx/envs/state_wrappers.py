"""Wrappers for observations that are one vector, to be named in `wrapper.apply`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.errors import ConfigError


class SineCosine(gym.ObservationWrapper[Any, Any, Any]):
    """Puts the sine in place of each of the `angles`, and their cosines at the vector's end.

    An angle jumps where it wraps around, and these do not.
    """

    def __init__(self, env: gym.Env[Any, Any], angles: Sequence[int]) -> None:
        super().__init__(env)
        space, self._angles = _vector(self, angles), list(angles)
        low, high = (np.r_[bound, np.zeros(len(angles))] for bound in (space.low, space.high))
        changed = [*angles, *range(len(space.low), len(low))]
        low[changed], high[changed] = -1, 1
        self.observation_space = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))

    def observation(self, observation: Any) -> Any:
        angles = np.asarray(observation)[self._angles]
        changed = np.r_[observation, np.cos(angles)]
        changed[self._angles] = np.sin(angles)
        return changed.astype(np.float32)


class PartialState(gym.ObservationWrapper[Any, Any, Any]):
    """Gives the vector as the leaf `state`, and its numbers at `indices` as `partial`."""

    def __init__(self, env: gym.Env[Any, Any], indices: Sequence[int]) -> None:
        super().__init__(env)
        space, self._indices = _vector(self, indices), list(indices)
        low, high = space.low[self._indices], space.high[self._indices]
        partial = gym.spaces.Box(low, high, dtype=low.dtype.type)
        self.observation_space = gym.spaces.Dict(partial=partial, state=space)

    def observation(self, observation: Any) -> Any:
        return {"partial": np.asarray(observation)[self._indices], "state": observation}


def _vector(wrapper: gym.Wrapper[Any, Any, Any, Any], indices: Sequence[int]) -> gym.spaces.Box:
    space, name = wrapper.env.observation_space, type(wrapper).__name__
    if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
        raise ConfigError(f"{name} needs an observation that is one vector, not {space}.")
    if not (isinstance(indices, Sequence) and indices and set(indices) <= {*range(*space.shape)}):
        raise ConfigError(f"{name} needs a list of places from 0 to {space.shape[0] - 1}.")
    return space
