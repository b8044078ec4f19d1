"""How a training env's episode began, so that it can begin alike again."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs import gym_values
from rlx.envs.gym_values import layers
from rlx.envs.inspection import OwnRandomness, checksums, differing_attributes
from rlx.envs.tasks.set_attributes import SetAttributes


class Beginnings:
    """Gives each episode a seed of its own, and keeps what the env remembered before it."""

    def __init__(self, env: gym.Env[Any, Any], seeds: np.random.Generator) -> None:
        self._env, self._seeds = env, seeds
        self._seeding = [layer for layer in layers(env) if isinstance(layer, OwnRandomness)]
        self._stateful = [layer for layer in layers(env) if hasattr(layer, "state_dict")]
        self._setting = [layer for layer in layers(env) if isinstance(layer, SetAttributes)]

    def new(self, run_step: int) -> tuple[Any, dict[str, Any]]:
        """This and `again` give what the env's reset does."""
        self._began_at, self._seed = run_step, int(self._seeds.integers(2**31))
        self._memory = [copy.deepcopy(layer.state_dict()) for layer in self._stateful]
        self._watching = [layer.calls_to_watch for layer in self._seeding]
        return self._reset()

    def again(self, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._seeds.bit_generator.state = state["seeds"]
        self._memory, self._watching = state["memory"], state["watching"]
        self._began_at, self._seed = state["began_at"], state["seed"]
        for layer, memory in zip(self._stateful, self._memory, strict=True):
            layer.load_state_dict(copy.deepcopy(memory))
        for layer, calls in zip(self._seeding, self._watching, strict=False):
            layer.calls_to_watch = calls
        return self._reset()

    def state_dict(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds.bit_generator.state,
            "memory": self._memory,
            "seed": self._seed,
            "began_at": self._began_at,
            "watching": self._watching,
            "attributes": checksums(self._env),
        }

    def differing_from(self, state: dict[str, Any]) -> list[str]:
        """The attributes that a replay has not brought back."""
        saved = state["attributes"]
        return [] if saved is None else differing_attributes(saved, checksums(self._env))

    def _reset(self) -> tuple[Any, dict[str, Any]]:
        for layer in self._setting:
            layer.run_step = self._began_at
        return gym_values.reset(self._env, self._seed)
