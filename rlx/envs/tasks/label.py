"""`tasks.label`: the task's identity as a leaf of the observation."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs.action_masks import REST
from rlx.errors import ConfigError

LEAF = "task"


class TaskLabel(gym.ObservationWrapper[Any, Any, Any]):
    """A Dict gains the key `task`, a Tuple a last item, and any other space becomes a Dict."""

    def __init__(self, env: gym.Env[Any, Any], number: int, count: int) -> None:
        super().__init__(env)
        space, label = env.observation_space, gym.spaces.Discrete(count)
        self._number = np.int64(number)
        if isinstance(space, gym.spaces.Tuple):
            self.observation_space = gym.spaces.Tuple([*space, label])
            return
        parts = space.spaces if isinstance(space, gym.spaces.Dict) else {REST: space}
        if LEAF in parts:
            raise ConfigError(f"tasks.label would replace the observation's own {LEAF}.")
        self.observation_space = gym.spaces.Dict([*parts.items(), (LEAF, label)])

    def observation(self, observation: Any) -> Any:
        space = self.env.observation_space
        if isinstance(space, gym.spaces.Tuple):
            return (*observation, self._number)
        parts = observation if isinstance(space, gym.spaces.Dict) else {REST: observation}
        return {**parts, LEAF: self._number}
