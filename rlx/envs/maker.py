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
    if module and not all(part.isidentifier() for part in module.split(".")):
        raise ConfigError(f"env.id={env_id} must name a module, not a file, as in my_envs:{name}.")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports is not
            raise ConfigError(
                f"env.id={env_id} names the module {module}, which is absent."
            ) from None
    if versions := [s for s in gym.registry.values() if s.id == f"{name}-v{s.version}"]:
        return max(versions, key=lambda registration: registration.version or 0)
    if name not in gym.registry:
        raise ConfigError(
            f"env.id={env_id} is not a registered env. {nearest(name, gym.registry)} "
            "For one of your own, write env.id=module:Name-v0."
        )
    return gym.registry[name]


def is_atari(registration: EnvSpec) -> bool:
    return str(registration.entry_point).startswith("ale_py.")


def with_whole_limit(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium refuses a `max_episode_steps` of 1e3."""
    limit = kwargs.get("max_episode_steps")
    whole = isinstance(limit, float) and limit.is_integer()
    return kwargs | {"max_episode_steps": int(limit or 0)} if whole else kwargs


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
        if is_atari(self.registration) and isinstance(kwargs.get("frameskip"), list):
            kwargs["frameskip"] = tuple(kwargs["frameskip"])  # YAML and JSON have no tuples
        if render:
            kwargs["render_mode"] = "rgb_array"
        try:
            env = gym.make(self.registration, **with_whole_limit(kwargs))
        except gym.error.DependencyNotInstalled as error:
            entry_point = str(self.registration.entry_point)
            extra = next((name for part, name in EXTRAS.items() if part in entry_point), None)
            mend = install_hint(extra) if extra else str(error)
            raise ConfigError(f"{self.registration.id} needs a missing package. {mend}") from None
        except Exception as error:
            about_a_key = any(f"keyword argument '{key}'" in str(error) for key in kwargs)
            if not about_a_key and not self._is_shipped():
                raise  # the user's own code, whose traceback they will want
            reason = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}"
            if render and "render_mode" in reason:
                raise ConfigError(
                    f"eval.video does not fit {self.registration.id}: {reason}"
                ) from None
            given = f" with env.kwargs={self.kwargs}" if self.kwargs else ""
            raise ConfigError(f"{self.registration.id} cannot be made{given} ({reason})") from None
        if is_atari(self.registration) and (self.pooled_frames > 1 or self.noop_max):
            return ConsoleProtocol(env, self.pooled_frames, self.noop_max)
        return env

    def _is_shipped(self) -> bool:
        entry_point = self.registration.entry_point
        module = entry_point if isinstance(entry_point, str) else entry_point.__module__
        return module.startswith(("gymnasium.", "ale_py."))
