"""A point that must pass a wall, on either side. The mean of two good paths runs into it."""

from typing import Any

import gymnasium as gym
import numpy as np

SPEED, WALL_Y, WALL_HALF_WIDTH, GOAL, NEAR_GOAL = 0.04, 0.5, 0.3, (0.0, 1.0), 0.1


class Obstacle(gym.Env[Any, Any]):
    """It sees its place and chooses its velocity. Reaching the goal gives 1, and nothing else."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-5, 5, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = np.array([self.np_random.uniform(-0.01, 0.01), 0], np.float32)
        return self._place.copy(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, self._place = self._place, self._place + np.float32(SPEED) * np.clip(action, -1, 1)
        crosses = (before[1] < WALL_Y) != (self._place[1] < WALL_Y)
        hit = bool(crosses and abs(self._place[0]) < WALL_HALF_WIDTH)
        success = bool(np.linalg.norm(self._place - GOAL) < NEAR_GOAL)
        info = {"success": success, "hit": hit}
        return self._place.copy(), float(success), success or hit, False, info
