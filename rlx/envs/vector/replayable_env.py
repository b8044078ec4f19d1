"""One training env, which can be put back into the middle of an episode without being pickled."""

import copy
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.envs.attributes import checksums, differing_attributes, layers
from rlx.envs.own_randomness import OwnRandomness
from rlx.util import gym_values

Observation = list[NDArray[Any]]  # a copy of each leaf, since an env may reuse its arrays


class Outcome(NamedTuple):
    observation: Observation  # the next one to act on: after an end, a new episode's first
    reward: float
    terminated: bool
    truncated: bool
    final: Observation | None  # after an end, the true successor
    episode: tuple[float, int] | None  # a finished episode's raw return and length


class ReplayableEnv:
    """Gives each episode a seed of its own, and remembers the actions since, to replay them.

    `clip_rewards` and `life_loss` change what the learner is told, not the game or its score.
    """

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        paths: Sequence[Sequence[str]],
        seeds: np.random.Generator,
        clip_rewards: bool,
        life_loss: bool,
    ) -> None:
        self.env, self.paths, self.seeds = make(), paths, seeds
        self.clip_rewards, self.life_loss = clip_rewards, life_loss
        self._seeding = [layer for layer in layers(self.env) if isinstance(layer, OwnRandomness)]
        self._stateful = [layer for layer in layers(self.env) if hasattr(layer, "state_dict")]
        self._takes_scalars = isinstance(self.env.action_space, gym.spaces.Discrete)

    def start(self) -> Observation:
        self._memory = [copy.deepcopy(layer.state_dict()) for layer in self._stateful]
        self._watching = [layer.calls_to_watch for layer in self._seeding]
        self._reset(int(self.seeds.integers(2**31)))
        return self._observation

    def step(self, action: NDArray[Any]) -> Outcome:
        reward, terminated, truncated, lost_life = self._advance(action)
        if self.clip_rewards:
            reward = float(np.sign(reward))
        if terminated or truncated:
            final, episode = self._observation, (self._score, self._length)
            return Outcome(self.start(), reward, terminated, truncated, final, episode)
        final_of_life = self._observation if lost_life else None
        return Outcome(self._observation, reward, lost_life, False, final_of_life, None)

    def state_dict(self) -> dict[str, Any]:
        return {
            "seeds": self.seeds.bit_generator.state,
            "memory": self._memory,
            "seed": self._seed,
            "actions": np.array(self._actions, dtype=np.uint8),
            "length": self._length,
            "rewards": self._rewards_checksum,
            "observation": self._observation,
            "watching": self._watching,
            "attributes": checksums(self.env),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Replays the episode under way, and says whether it came out as it had."""
        self.seeds.bit_generator.state = state["seeds"]
        self._memory = state["memory"]
        for layer, memory in zip(self._stateful, self._memory, strict=True):
            layer.load_state_dict(copy.deepcopy(memory))
        self._watching = state.get("watching", [])
        for layer, calls in zip(self._seeding, self._watching, strict=False):
            layer.calls_to_watch = calls
        self._reset(state["seed"])
        space = self.env.action_space
        actions = np.frombuffer(state["actions"].tobytes(), space.dtype)
        for action in actions.reshape(state["length"], *space.shape or ()):
            _, terminated, truncated, _ = self._advance(np.array(action))
            if terminated or truncated:
                return False
        return self._rewards_checksum == state["rewards"] and all(
            map(np.array_equal, self._observation, state["observation"])
        )

    def unrestored(self, state: dict[str, Any]) -> list[str]:
        """The attributes that `load_state_dict` has not brought back."""
        saved = state.get("attributes")
        return [] if saved is None else differing_attributes(saved, checksums(self.env))

    def close(self) -> None:
        self.env.close()

    def _reset(self, seed: int) -> None:
        observation, info = gym_values.reset(self.env, seed)
        self._seed, self._actions, self._rewards_checksum = seed, bytearray(), 0
        self._score, self._length = 0.0, 0
        self._lives = info["lives"] if self.life_loss else 0
        self._observation = [np.array(gym_values.pick(observation, path)) for path in self.paths]

    def _advance(self, action: NDArray[Any]) -> tuple[float, bool, bool, bool]:
        self._actions += action.tobytes()
        given = action[()] if self._takes_scalars else action.copy()
        observation, reward, terminated, truncated, info = gym_values.step(self.env, given)
        self._observation = [np.array(gym_values.pick(observation, path)) for path in self.paths]
        self._rewards_checksum = zlib.crc32(struct.pack("<d", reward), self._rewards_checksum)
        self._score += reward
        self._length += 1
        lives, self._lives = self._lives, info["lives"] if self.life_loss else 0
        return reward, terminated, truncated, self._lives < lives
