"""One agent's spaces, and reading what the env shows it."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.envs.action_masks import Choices, MaskError
from rlx.envs.gym_values import Path, as_env_takes, as_space, assembled, leaves_of, pick
from rlx.envs.info import entry
from rlx.envs.masks import MaskSource
from rlx.util.arrays import conformed

Leaves = dict[Path, NDArray[Any]]
SOURCE = "the env's observation space"
# What a policy's observation has beside the env's own, with agents.label and agents.critic.
LABEL, STATE = "agent_label", "global_state"


class Reader:
    """Copies the numeric leaves of a space's values, since an env may reuse its arrays."""

    def __init__(self, space: gym.Space[Any], name: str) -> None:
        self._leaves: list[Any] = [
            (path, leaf, name + "".join(f"[{key!r}]" for key in path))
            for path, leaf in leaves_of(space).items()
            if leaf.shape is not None
        ]

    def __call__(self, value: Any) -> Leaves:
        return {
            path: conformed(pick(value, path), leaf.dtype, leaf.shape, name, SOURCE).copy()
            for path, leaf, name in self._leaves
        }

    def blank(self) -> Leaves:
        """Zeros, or the nearest values that the space has."""
        return {path: _nearest_to_zero(leaf) for path, leaf, _ in self._leaves}


class Seat:
    """A mask becomes a leaf of the observation, as for a single agent."""

    def __init__(self, env: Any, key: Any, mask: MaskSource | None) -> None:
        self.key, self.name = key, str(key)
        space, self.action_space = env.observation_space(key), env.action_space(key)
        self._mask = mask if is_choice(self.action_space) else None
        if self._mask is not None:
            self._choices = Choices(self.action_space)
            flags = gym.spaces.MultiBinary(self._choices.size)
            space = as_space(self._mask.put(flags, assembled(space, lambda _, leaf: leaf)))
        self.observation_space = space
        self._read = Reader(space, f"{self.name}'s observation")

    def seen(self, observation: Any, info: dict[str, Any], has_ended: bool) -> Leaves:
        if self._mask is not None:
            self._legal = self._flags(observation, info, has_ended)
            observation = self._mask.put(self._legal, observation)
        return self._read(observation)

    def as_env_takes(self, action: dict[Path, Any]) -> Any:
        def leaf_at(path: Path, leaf: gym.Space[Any]) -> Any:
            return as_env_takes(np.asarray(action[path], leaf.dtype), leaf)

        taken = assembled(self.action_space, leaf_at)
        if self._mask is not None:
            self._choices.require_allowed(self._legal, taken)
        return taken

    def random_action(self, space: gym.Space[Any]) -> dict[Path, Any]:
        """A legal one. `space` is a seeded copy of the action space."""
        if self._mask is not None:
            return {(): self._choices.sample(self._legal, space.np_random)}
        drawn = space.sample()
        return {path: pick(drawn, path) for path in leaves_of(space)}

    def _flags(self, observation: Any, info: dict[str, Any], has_ended: bool) -> NDArray[Any]:
        assert self._mask is not None
        given = entry(observation if self._mask.kind == "observation" else info, self._mask.key)
        if given is None and has_ended:  # nothing is chosen there
            return np.ones(self._choices.size, np.int8)
        if given is None:
            raise MaskError(f"{self.name} is to move, but there is no {self._mask.text}.")
        flags = self._choices.mask(given)
        if not has_ended:
            self._choices.require_a_choice(flags)
        return flags


def is_choice(action_space: gym.Space[Any]) -> bool:
    return isinstance(action_space, gym.spaces.Discrete | gym.spaces.MultiDiscrete)


def _nearest_to_zero(leaf: Any) -> NDArray[Any]:
    low, high = (leaf.low, leaf.high) if isinstance(leaf, gym.spaces.Box) else (0, 0)
    zeros = np.zeros(leaf.shape, leaf.dtype).clip(low, high)
    return np.asarray(zeros + getattr(leaf, "start", 0), leaf.dtype)
