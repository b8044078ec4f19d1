"""A native vector env behind one interface, whichever way it resets and whatever arrays it has."""

from typing import Any

import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from rlx.envs.native.restore import restore
from rlx.envs.native.single import as_batch_takes, autoreset_mode, first_tensor
from rlx.reproducibility.streams import stream

# In next-step mode these reset single envs on request too, so they need no filler step.
TAKE_RESET_MASK = (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv, AtariVectorEnv)


class NativeBatch:
    def __init__(self, env: VectorEnv[Any, Any, Any], size: int, seed: int) -> None:
        self.env, self.size, self.mode = env, size, autoreset_mode(env)
        self._seeds = stream(seed, "native envs")
        self._layers = [env]
        while isinstance(self._layers[-1], VectorWrapper):
            self._layers.append(self._layers[-1].env)
        self._stateful: list[Any] = [each for each in self._layers if hasattr(each, "state_dict")]
        self.example_tensor: Any = None
        # A wrapper was written for the mode that the env declares, so it must get that one.
        if self.mode == AutoresetMode.NEXT_STEP and (
            isinstance(env, TAKE_RESET_MASK) or type(env) is CartPoleVectorEnv
        ):
            self.mode = AutoresetMode.DISABLED

    def reset(self) -> tuple[Any, dict[str, Any]]:
        # Most give env k the seed plus k.
        observation, info = self.env.reset(seed=int(self._seeds.integers(2**31 - self.size)))
        self.example_tensor = first_tensor(observation)
        return observation, info

    def reset_some(self, ended: Any) -> Any:
        """Gives every env's observation."""
        env = self.env
        if type(env) is not CartPoleVectorEnv:
            return env.reset(options={"reset_mask": as_batch_takes(ended, self.example_tensor)})[0]
        # Gymnasium's CartPole would take this for a reset of all. This is what its filler does.
        state: Any = env.state
        state[:, ended] = env.np_random.uniform(env.low, env.high, (4, np.count_nonzero(ended)))
        env.steps[ended], env.prev_done = 0, np.zeros_like(ended)
        return state.T.astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        layers = [layer.state_dict() for layer in self._stateful]
        return {"seeds": self._seeds.bit_generator.state, "layers": layers}

    def load_state_dict(self, state: dict[str, Any]) -> str | None:
        """Gives the reason if the envs cannot go on where they were."""
        lacking = [
            type(layer).__name__
            for layer in self._layers
            if not hasattr(layer, "state_dict")
            if layer is self._layers[-1] or not type(layer).__module__.startswith("gymnasium.")
        ]
        reason = f"{' and '.join(lacking)} has no state_dict" if lacking else None
        if not lacking:
            self.reset()  # an env may make its arrays there
            for layer, saved in zip(self._stateful, state["layers"], strict=True):
                reason = restore(layer, saved) or reason
        self._seeds.bit_generator.state = state["seeds"]
        return reason and f"{reason}, so the envs start fresh episodes."
