"""Classic control without velocities, which only a policy with memory can solve."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv


def cartpole(**kwargs: Any) -> gym.Env[Any, Any]:
    return _showing([0, 2], CartPoleEnv(**kwargs))


def pendulum(**kwargs: Any) -> gym.Env[Any, Any]:
    return _showing([0, 1], PendulumEnv(**kwargs))


def _showing(places: list[int], env: Any) -> gym.Env[Any, Any]:
    space = gym.spaces.Box(env.observation_space.low[places], env.observation_space.high[places])
    return gym.wrappers.TransformObservation(env, lambda seen: seen[places], space)
