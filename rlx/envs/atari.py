"""Atari's preprocessing: the part that needs the console, and the part that needs only frames."""

from typing import Any, SupportsFloat

import cv2
import gymnasium as gym
import numpy as np

from rlx.errors import ConfigError

NOOP = 0


class ConsoleProtocol(gym.Wrapper[Any, Any, Any, Any]):
    """Seeded no-op starts, and `pooled_frames` steps as one with the last two frames max-pooled."""

    def __init__(self, env: gym.Env[Any, Any], pooled_frames: int, noop_max: int) -> None:
        super().__init__(env)
        self.pooled_frames, self.noop_max = pooled_frames, noop_max
        self._console: Any = env.unwrapped

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self.noop_max:
            # No-ops count frames, whatever the env's frame skip. The last gives the picture.
            for _ in range(self.np_random.integers(self.noop_max)):
                self._console.ale.act(NOOP)
            observation, _, _, _, info = self.env.step(NOOP)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.pooled_frames == 1:
            return self.env.step(action)
        total, frames = 0.0, []
        for to_come in reversed(range(self.pooled_frames)):
            step = self.env.step if to_come < 2 else self._step_unseen
            frame, reward, terminated, truncated, info = step(action)
            total += float(reward)
            if to_come < 2:
                frames.append(frame)
            if terminated or truncated:
                break
        pooled = np.maximum(*frames) if len(frames) == 2 else self._console._get_obs()
        return pooled, total, terminated, truncated, info

    def _step_unseen(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Colouring a picture takes a quarter of a frame's time, and reading the RAM none."""
        shown, self._console._obs_type = self._console._obs_type, "ram"
        try:
            return self.env.step(action)
        finally:
            self._console._obs_type = shown


class GreyFrames(gym.ObservationWrapper[Any, Any, Any]):
    """RGB or grey frames as grey squares of `size` pixels."""

    def __init__(self, env: gym.Env[Any, Any], size: int) -> None:
        super().__init__(env)
        space = env.observation_space
        shape = space.shape or ()
        if space.dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
            raise ConfigError(
                f"wrapper=atari needs uint8 frames of shape (height, width, 3), but the "
                f"observations are {space}. Use wrapper=none."
            )
        self.size, self.colour = size, shape[2:] == (3,)
        self.observation_space = gym.spaces.Box(0, 255, (size, size), np.uint8)

    def observation(self, observation: Any) -> Any:
        grey = cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY) if self.colour else observation
        return cv2.resize(grey, (self.size, self.size), interpolation=cv2.INTER_AREA)
