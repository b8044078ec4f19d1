"""Atari's preprocessing: the part that needs the console, and the part that needs only frames."""

import copy
import random
from dataclasses import dataclass
from typing import Any, Literal, SupportsFloat

import cv2
import gymnasium as gym
import numpy as np
from ale_py import Action

from rlx.errors import ConfigError

FIRE_STEPS = 2  # so that sticky actions cannot swallow the press

NoopUnit = Literal["frame", "step"]


@dataclass(frozen=True)
class Console:
    pooled_frames: int = 1
    noop_max: int = 0
    fire_reset: bool = False
    noop_unit: NoopUnit = "frame"


class ConsoleProtocol(gym.Wrapper[Any, Any, Any, Any]):
    """Seeded no-op starts, and `pooled_frames` steps as one with the last two frames max-pooled."""

    def __init__(self, env: gym.Env[Any, Any], console: Console) -> None:
        super().__init__(env)
        self.pooled_frames, self.noop_max = console.pooled_frames, console.noop_max
        self._noop_unit = console.noop_unit
        self._console: Any = env.unwrapped
        self._ale: Any = env.get_wrapper_attr("ale")
        self._lives = 0
        self._fires = console.fire_reset and Action.FIRE in self._ale.getMinimalActionSet()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self.noop_max and self._noop_unit == "step":
            # A game's own clock counts frames. Whole steps keep the frame skip in phase with it.
            frames = self.pooled_frames * self._frame_skip()
            steps = self.np_random.integers(self.noop_max // frames, endpoint=True)
            self._press(Action.NOOP, frames * int(steps))
        elif self.noop_max:
            # One step of the env follows, whatever its frame skip.
            self._press(Action.NOOP, int(self.np_random.integers(self.noop_max)))
            self._press(Action.NOOP, self._frame_skip())
        if self._fires:
            self._fire()
        self._lives = self._ale.lives()
        if self.noop_max or self._fires:
            observation, info = self._console._get_obs(), info | self._console._get_info()
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action) if self.pooled_frames == 1 else self._pooled_step(action)
        if not self._fires:
            return result
        _, reward, terminated, truncated, info = result
        lives, self._lives = self._lives, info["lives"]
        if self._lives >= lives or terminated or truncated:
            return result
        reward, over = float(reward) + self._fire(), self._ale.game_over(with_truncation=False)
        return self._console._get_obs(), reward, over, False, self._console._get_info()

    def _press(self, button: Action, frames: int) -> float:
        """On the console itself: an env's action 0 is not a no-op in every game or action space."""
        return float(sum(self._ale.act(button) for _ in range(frames)))

    def _fire(self) -> float:
        return self._press(Action.FIRE, FIRE_STEPS * self.pooled_frames * self._frame_skip())

    def _frame_skip(self) -> int:
        skip = self._console._frameskip
        return skip if isinstance(skip, int) else int(self.np_random.integers(*skip))

    def _pooled_step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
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


class SnapshotReset(gym.Wrapper[Any, Any, Any, Any]):
    """Starts each game from a saved console, where ALE's seeded reset loads the ROM again.

    ALE's generator cannot be seeded without that, so its sticky actions must be off, and are
    drawn here. The env must take single frames.
    """

    def __init__(self, env: gym.Env[Any, Any], stickiness: float) -> None:
        super().__init__(env)
        self._console: Any = env.unwrapped
        self._stickiness, self._draws = stickiness, random.Random()
        self._snapshot: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        ale = self._console.ale
        if self._snapshot is None:
            first = self.env.reset(seed=0, options=options)[0]
            self._snapshot = ale.cloneState(include_rng=True), first
        state, first = self._snapshot
        ale.restoreState(state)
        if seed is not None:
            self._console.np_random = np.random.default_rng(seed)
            self._draws.seed(seed)
        self._held: Any = None
        return copy.deepcopy(first), self._console._get_info()

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._held is None or self._draws.random() >= self._stickiness:
            self._held = action
        return self.env.step(self._held)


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
