"""`env=atari` on ALE's own vector env, which skips, pools, greys and resizes frames in C++."""

from dataclasses import replace
from typing import Any

import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from rlx.envs.atari import FIRE_STEPS
from rlx.envs.native.maker import NativeMaker
from rlx.errors import ConfigError
from rlx.util.processes import usable_cores

SINGLE_ONLY = ("mode", "difficulty", "obs_type")


class OneFrame(AtariVectorEnv):
    """Without the axis of its own stack, since the buffer stacks frames.

    With `fire_reset`, the first steps of each life press FIRE, whatever their action. A batch
    cannot take extra steps for some games, and ALE itself fires only for a game's first life.
    """

    def __init__(self, game: str, num_envs: int, fire_reset: bool, **kwargs: Any) -> None:
        kwargs.setdefault("num_threads", min(usable_cores(), num_envs))
        try:
            super().__init__(game, num_envs, **kwargs)
        except TypeError as error:
            mend = "cannot render: set eval.video=false" if "render_mode" in kwargs else error
            raise ConfigError(f"With env.vector=native, ALE's {mend}.") from None
        space: Any = self.single_observation_space
        self.single_observation_space = type(space)(0, 255, space.shape[1:], space.dtype)
        buttons = self.ale.get_action_set()
        self._fire = buttons.index(Action.FIRE) if fire_reset and Action.FIRE in buttons else None

    def reset(self, **arguments: Any) -> Any:
        observation, info = super().reset(**arguments)
        self._lives, self._to_fire = info["lives"].copy(), np.full(self.num_envs, FIRE_STEPS)
        return observation[:, 0], info

    def step(self, actions: Any) -> Any:
        if self._fire is not None:
            actions = np.where(self._to_fire > 0, self._fire, actions)
        observation, reward, terminated, truncated, info = super().step(actions)
        if self._fire is not None:
            begins = (info["lives"] < self._lives) | terminated | truncated
            self._to_fire = np.where(begins, FIRE_STEPS, self._to_fire - 1)
            self._lives = info["lives"].copy()
        if "final_obs" in info:
            info["final_obs"] = info["final_obs"][:, 0]
        return observation[:, 0], reward, terminated, truncated, info


def batched_atari(maker: NativeMaker, size: int) -> NativeMaker:
    """rlx itself clips rewards and ends lives, so that scores are of whole games."""
    console, given = maker.console, dict(maker.kwargs)
    own = {
        "frameskip": console.pooled_frames,
        "maxpool": console.pooled_frames > 1,
        "noop_max": console.noop_max,
        "use_fire_reset": False,
        "fire_reset": console.fire_reset,
        "img_height": size,
        "img_width": size,
        "stack_num": 1,
        "grayscale": True,
        "reward_clipping": False,
        "episodic_life": False,
        "life_loss_info": False,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }
    if clashing := sorted(given.keys() & own.keys() - {"frameskip"}):
        raise ConfigError(f"env=atari sets env.kwargs.{clashing[0]} itself, from its own keys.")
    if (steps := given.pop("max_episode_steps", None)) and steps > 0:
        given["max_num_frames_per_episode"] = int(steps) * console.pooled_frames
    registered = {k: v for k, v in maker.registration.kwargs.items() if k not in SINGLE_ONLY}
    creator = f"{__name__}:{OneFrame.__name__}"
    registration = replace(maker.registration, vector_entry_point=creator, kwargs=registered)
    return replace(maker, registration=registration, kwargs=given | own)
