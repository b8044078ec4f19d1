"""MuJoCo's HalfCheetah with a cost for its speed, for the `constraint` add-on's experiments."""

from typing import Any

import gymnasium as gym

from rlx.envs.maker import loaded


class SpeedCost(gym.Wrapper[Any, Any, Any, Any]):
    """The cost is the speed squared. The speed itself would only cancel the reward."""

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, info | {"cost": info["x_velocity"] ** 2}


def half_cheetah(**kwargs: Any) -> gym.Env[Any, Any]:
    return SpeedCost(loaded(gym.spec("HalfCheetah-v5").entry_point)(**kwargs))
