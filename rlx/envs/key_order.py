"""One order of a Dict's keys for env and dataset, since wrappers that flatten depend on it."""

from typing import Any

import gymnasium as gym

from rlx.envs.gym_values import assembled, leaves_of, pick

Order = list[list[str]]
"""The path of every leaf."""


def order_of(space: gym.Space[Any]) -> Order:
    return [list(map(str, path)) for path in leaves_of(space)]


def reordered(space: gym.Space[Any], order: Order) -> gym.Space[Any]:
    """Keys that `order` lacks come last."""

    def part(key: Any, inner: gym.Space[Any]) -> gym.Space[Any]:
        return reordered(inner, [path[1:] for path in order if path[:1] == [str(key)]])

    if isinstance(space, gym.spaces.Tuple):
        return gym.spaces.Tuple([part(*numbered) for numbered in enumerate(space)])
    if not isinstance(space, gym.spaces.Dict):
        return space
    keys = dict.fromkeys([*(path[0] for path in order if path and path[0] in space.spaces), *space])
    return gym.spaces.Dict([(key, part(key, space[key])) for key in keys], sort_keys=False)


class InKeyOrder(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], order: Order) -> None:
        super().__init__(env)
        self.observation_space = reordered(env.observation_space, order)

    def observation(self, observation: Any) -> Any:
        return assembled(self.observation_space, lambda path, _: pick(observation, path))
