"""Making an env's own batched form, for `env.vector=native`."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlx.envs.arguments import as_wanted
from rlx.envs.maker import EnvMaker, loaded
from rlx.envs.native.single import SingleEnv
from rlx.envs.tasks.set_attributes import set_once
from rlx.errors import ConfigError, UserError
from rlx.reproducibility.generators import seeded_construction

Batched = VectorEnv[Any, Any, Any]
NORMALIZING = (gym.wrappers.vector.NormalizeObservation, gym.wrappers.vector.NormalizeReward)


def is_only_batched(registration: EnvSpec) -> bool:
    creator = registration.entry_point
    if creator is None or not isinstance(creator, str | type):
        return creator is None
    try:
        return isinstance(kind := loaded(creator), type) and issubclass(kind, VectorEnv)
    except Exception:
        return False  # making it will fail with a fitting message


@dataclass(frozen=True)
class NativeMaker(EnvMaker):
    """Called as any maker is, it gives a batch of one that looks like a single env.

    So evaluation sees the very env that training does, though the single form may differ from it.
    """

    wrappers: dict[str, Callable[[Batched], Batched]] = field(default_factory=dict)

    @property
    def frames_a_step(self) -> int:
        return 1

    def __call__(self, render_mode: str | None = None) -> gym.Env[Any, Any]:
        return SingleEnv(self.batched(1, render_mode=render_mode))

    def batched(self, size: int, device: str = "cpu", render_mode: str | None = None) -> Batched:
        """`device` goes to an env that has such a parameter, unless `env.kwargs` sets it."""
        registration = self.registration
        creator = loaded(registration.vector_entry_point or registration.entry_point)
        kwargs = copy.deepcopy(registration.kwargs | self.kwargs) | {"num_envs": size}
        if registration.max_episode_steps is not None:
            kwargs.setdefault("max_episode_steps", registration.max_episode_steps)
        if "device" in inspect.signature(creator).parameters:
            kwargs.setdefault("device", device)
        if render_mode is not None:
            kwargs["render_mode"] = render_mode
        try:
            inspect.signature(creator).bind(**kwargs)
        except TypeError as error:
            mend = "Set eval.video=false." if "render_mode" in str(error) else "Check env.kwargs."
            raise ConfigError(f"The batched form of {registration.id}: {error}. {mend}") from None
        with seeded_construction(self.layout_seed):
            env = creator(**as_wanted(creator, kwargs))
        if not isinstance(env, VectorEnv):
            raise ConfigError(
                f"{registration.id} gave {env!r}, which is not a Gymnasium VectorEnv."
            )
        if env.num_envs != size:
            env.close()
            raise ConfigError(
                f"{registration.id} was asked for num_envs={size}, but made {env.num_envs}. Have "
                "it heed num_envs: training asks for env.num_envs, and evaluation for 1."
            )
        set_once(env.unwrapped, self.assignments.values())
        for name, wrap in self.wrappers.items():
            env = _wrapped(env, name, wrap)
        return env


def _wrapped(env: Batched, name: str, wrap: Any) -> Batched:
    mend = (
        "With env.vector=native, use one of gymnasium.wrappers.vector, or your own VectorWrapper."
    )
    if isinstance(wrap.func, type) and issubclass(wrap.func, gym.Wrapper):
        raise ConfigError(f"wrapper.apply.{name} wraps single envs. {mend}")
    try:
        with seeded_construction(0):
            wrapped = wrap(env, **as_wanted(wrap.func, wrap.keywords))
    except (TypeError, ValueError, AssertionError) as error:
        if isinstance(error, UserError) or not wrap.func.__module__.startswith("gymnasium."):
            raise
        raise ConfigError(f"wrapper.apply.{name} does not fit the env: {error}") from None
    if not isinstance(wrapped, VectorEnv):
        raise ConfigError(f"wrapper.apply.{name} gave {wrapped!r}. {mend}")
    if isinstance(wrapped, NORMALIZING):
        raise ConfigError(
            f"wrapper.apply.{name} keeps statistics that the saved policy would lack. Remove it, "
            "and use normalization=running."
        )
    return wrapped
