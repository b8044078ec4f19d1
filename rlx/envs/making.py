"""Finding a registered env, and making it with errors that name the mend."""

import copy
import importlib
from dataclasses import dataclass
from typing import Any

import ale_py
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlx.envs.atari import ConsoleProtocol
from rlx.errors import ConfigError, install_hint, nearest

EXTRAS = {"envs.mujoco": "mujoco", "envs.box2d": "box2d"}

# Importing ale_py has registered its games. This spares the user its banner.
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def registered(env_id: str) -> EnvSpec:
    """The registration of `Name-v0`, or of `module:Name-v0` after importing the module."""
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports is not
            raise ConfigError(
                f"env.id={env_id} names the module {module}, which is absent."
            ) from None
    if name not in gym.registry:
        raise ConfigError(
            f"env.id={env_id} is not a registered env. {nearest(name, gym.registry)} "
            "For one of your own, write env.id=module:Name-v0."
        )
    return gym.registry[name]


def is_atari(registration: EnvSpec) -> bool:
    return str(registration.entry_point).startswith("ale_py.")


@dataclass(frozen=True)
class EnvMaker:
    """Makes one env as it is before `wrapper`. It can be sent to a worker."""

    registration: EnvSpec
    kwargs: dict[str, Any]
    pooled_frames: int = 1
    noop_max: int = 0

    def __call__(self, render: bool = False) -> gym.Env[Any, Any]:
        # rlx checks every step itself, where Gymnasium's checker looks at the first.
        kwargs: dict[str, Any] = {"disable_env_checker": True, **copy.deepcopy(self.kwargs)}
        if render:
            kwargs["render_mode"] = "rgb_array"
        try:
            env = gym.make(self.registration, **kwargs)
        except gym.error.DependencyNotInstalled as error:
            entry_point = str(self.registration.entry_point)
            extra = next((name for part, name in EXTRAS.items() if part in entry_point), None)
            mend = install_hint(extra) if extra else str(error)
            raise ConfigError(f"{self.registration.id} needs a missing package. {mend}") from None
        except TypeError as error:
            if not any(f"keyword argument '{key}'" in str(error) for key in kwargs):
                raise
            reason = str(error).partition(" was raised from")[0]
            key = "eval.video" if render and "render_mode" in reason else "env.kwargs"
            raise ConfigError(f"{key} does not fit {self.registration.id}: {reason}") from None
        if is_atari(self.registration) and (self.pooled_frames > 1 or self.noop_max):
            return ConsoleProtocol(env, self.pooled_frames, self.noop_max)
        return env
