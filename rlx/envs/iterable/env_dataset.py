"""An env as a dataset."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlx.envs.iterable.base import Loop, Progression


class EnvDataset(gym.Wrapper[Any, Any, Any, Any], Loop):
    """One episode an iteration: `for observation in ds: reward = ds.send(action)`.

    With a vector env, an iteration is one episode of each env, and ends when the last one does.
    `live` marks those still playing; the others' rewards are zero and their steps do not count.
    At a limit the episode is truncated, and later iterations are empty. `seed` is for the first
    reset.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any],
        max_steps: int | None = None,
        max_episodes: int | None = None,
        max_episode_steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        limits = {"max_steps": max_steps, "max_episodes": max_episodes}
        for name, limit in (limits | {"max_episode_steps": max_episode_steps}).items():
            if limit is not None and limit < 1:
                raise ValueError(f"{name} must be at least 1 or None, not {limit}.")
        # Gymnasium's Wrapper refuses a vector env, though all that it forwards works for one.
        super().__init__(gym.Env() if isinstance(env, VectorEnv) else env)
        self.env: Any = env
        self.max_steps, self.max_episodes = max_steps or np.inf, max_episodes or np.inf
        self.max_episode_steps = max_episode_steps or np.inf
        self.steps = self.episodes = self._age = 0
        self.progression, self._seed = Progression(), seed
        self._shape = (env.num_envs,) if isinstance(env, VectorEnv) else ()

    @property
    def live(self) -> Any:
        return self.progression.live.copy()

    @property
    def exhausted(self) -> bool:
        return self.progression.exhausted

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._require_usable()
        seed, self._seed = self._seed if seed is None else seed, None
        observation, info = self.env.reset(seed=seed, options=options)
        # Near the limit, only as many envs take part as there are episodes left.
        order = np.arange(np.prod(self._shape, dtype=int)).reshape(self._shape)
        self.progression.live = order < self.max_episodes - self.episodes
        self.progression.turn, self._age = None, 0
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._require_usable()
        progression = self.progression
        counted = progression.counted = progression.live
        if not counted.any():
            raise RuntimeError("No episode is under way. Call reset() or start a new iteration.")
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._shape:
            observation = self._keep_going(observation, terminated | truncated)
            reward, terminated, truncated = (
                reward * counted,
                terminated & counted,
                truncated & counted,
            )

        self._age += 1
        self.steps += int(counted.sum())
        if self._age >= self.max_episode_steps or self.steps >= self.max_steps:
            truncated = counted.copy() if self._shape else True
        ended = np.logical_or(terminated, truncated)
        self.episodes += int(ended.sum())
        progression.live = counted & ~ended
        progression.exhausted = self.steps >= self.max_steps or self.episodes >= self.max_episodes
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        if not self.progression.closed:
            self.progression.closed = True
            self.env.close()

    def _require_usable(self) -> None:
        self.progression.require_open()
        if self.exhausted:
            raise RuntimeError("This dataset has reached its limit of steps or episodes.")

    def _keep_going(self, observation: Any, ended: Any) -> Any:
        """Finished envs are stepped with the rest, which needs a reset if none is automatic."""
        if ended.any() and self.env.metadata.get("autoreset_mode") == AutoresetMode.DISABLED:
            return self.env.reset(options={"reset_mask": ended})[0]
        return observation
