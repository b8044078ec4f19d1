"""Control from pixels: `env.action_repeat` and `env.pixels`."""

import copy
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from rlx.errors import ConfigError, install_hint
from rlx.util.arrays import as_number

PIXELS = "pixels"


class ActionRepeat(gym.Wrapper[Any, Any, Any, Any]):
    """Takes each action `count` times, or until the episode ends. It sums the rewards."""

    def __init__(self, env: gym.Env[Any, Any], count: int) -> None:
        super().__init__(env)
        self._count = count

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, latest = 0.0, dict[str, Any]()
        for _ in range(self._count):
            observation, reward, terminated, truncated, info = self.env.step(copy.copy(action))
            total, latest = total + as_number(reward, "The reward"), latest | info
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, latest


class Pixels(gym.ObservationWrapper[Any, Any, Any]):
    """Shows the rendered frame, as a square of `side` pixels, in place of the observation.

    With `keep_state` it is the leaf `pixels`, beside a Dict's own leaves, or else beside `state`.
    """

    def __init__(self, env: gym.Env[Any, Any], side: int, keep_state: bool) -> None:
        super().__init__(env)
        self._sides, self._keep_state = (side, side), keep_state
        self.observation_space = frame = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        if keep_state:
            if PIXELS in (leaves := self._as_leaves(env.observation_space)):
                raise ConfigError("env.keep_state would replace the env's own leaf `pixels`.")
            self.observation_space = gym.spaces.Dict(leaves | {PIXELS: frame})

    def observation(self, observation: Any) -> Any:
        frame = self._frame()
        return self._as_leaves(observation) | {PIXELS: frame} if self._keep_state else frame

    def _as_leaves(self, value: Any) -> dict[str, Any]:
        is_dict = isinstance(self.env.observation_space, gym.spaces.Dict)
        return dict(value.items()) if is_dict else {"state": value}

    def _frame(self) -> Any:
        try:
            frame: Any = self.env.render()
        except gym.error.DependencyNotInstalled:
            raise ConfigError(f"env.pixels needs pygame. {install_hint('render')}") from None
        except NotImplementedError:
            frame = None
        if np.ndim(frame) != 3 or frame.shape[2] != 3:
            raise ConfigError("env.pixels needs an env that renders RGB frames.")
        if frame.dtype != np.uint8:  # MinAtar's go from 0 to 1
            frame = np.rint(frame * (255 if frame.dtype.kind == "f" and frame.max() <= 1 else 1))
        return cv2.resize(
            np.ascontiguousarray(frame, np.uint8), self._sides, interpolation=cv2.INTER_AREA
        )
