"""The `wrapper` group. The same code wraps a live env and a dataset's playback."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs.atari import GreyFrames
from rlx.envs.maker import with_whole_limit
from rlx.errors import ConfigError
from rlx.ranges import Count

Env = gym.Env[Any, Any]
Wrap = Callable[[Env], Env]

# Their statistics would stay behind in the training env, out of reach of evaluation and export.
NORMALIZING = (gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward)


class Wrappers:
    """Applies `apply` in order. Frame stacking stands apart, so that buffers can skip it."""

    def __init__(self, apply: dict[str, Any], stack: Count = 1) -> None:
        self.steps: dict[str, Wrap] = {name: wrap for name, wrap in apply.items() if wrap}
        self.stack = stack

    def wrap(self, env: Env) -> Env:
        for name, wrap in self.steps.items():
            env = _applied(name, wrap, env) if isinstance(wrap, partial) else wrap(env)
            if not isinstance(env, gym.Env):
                raise ConfigError(f"wrapper.apply.{name} gave {env!r}, which is not an env.")
        for layer in layers(env):
            if isinstance(layer, NORMALIZING):
                raise ConfigError(
                    f"Gymnasium's {type(layer).__name__} keeps statistics that the saved policy "
                    "would lack. Remove it, and use normalization=running."
                )
        return env

    def make(self, maker: Callable[[], Env]) -> Env:
        return self.wrap(maker())

    def stacked(self, env: Env) -> Env:
        if self.stack == 1:
            return env
        # Gymnasium's stack keeps references, and an env may write every frame into one array.
        space = env.observation_space
        copying: Env = gym.wrappers.TransformObservation(env, partial(_copied, space), space)
        return gym.wrappers.FrameStackObservation(copying, self.stack)


class AtariWrappers(Wrappers):
    """Grey squares of `size` pixels, and then `apply`."""

    def __init__(self, apply: dict[str, Any], stack: Count = 4, size: Count = 84) -> None:
        super().__init__(apply, stack)
        self.steps = {"(atari)": partial(GreyFrames, size=size), **self.steps}


def layers(env: Env) -> list[Any]:
    """The env's wrappers from the outside in, and the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _copied(space: gym.Space[Any], value: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _copied(part, value[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_copied(part, item) for part, item in zip(space, value, strict=True))
    return value if isinstance(space, gym.spaces.Text) else np.array(value, space.dtype)


def _applied(name: str, wrap: partial[Env], env: Env) -> Env:
    keywords, signature = with_whole_limit(wrap.keywords), inspect.signature(wrap.func)
    try:
        signature.bind(env, *wrap.args, **keywords)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ConfigError(f"wrapper.apply.{name}: {error}. Its keys are: {known}.") from None
    try:
        return wrap(env, **keywords)
    except Exception as error:
        if not wrap.func.__module__.startswith("gymnasium."):
            raise  # the user's own code, whose traceback they will want
        raise ConfigError(f"wrapper.apply.{name} does not fit the env: {error}") from None
