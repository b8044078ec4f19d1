"""The `wrapper` group. The same code wraps a live env and a dataset's playback."""

import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlx.envs.atari import GreyFrames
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
            if isinstance(wrap, partial):
                _check_arguments(name, wrap)
            env = wrap(env)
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
        return env if self.stack == 1 else gym.wrappers.FrameStackObservation(env, self.stack)

    def code_hash(self) -> str:
        """Changes when the source of any of the wrappers does."""
        digest = hashlib.sha256()
        for wrap in self.steps.values():
            module = inspect.getmodule(wrap.func if isinstance(wrap, partial) else wrap)
            if file := getattr(module, "__file__", None):
                digest.update(Path(file).read_bytes())
        return digest.hexdigest()


class AtariWrappers(Wrappers):
    """Grey squares of `size` pixels, and then `apply`."""

    def __init__(self, apply: dict[str, Any], stack: Count = 4, size: Count = 84) -> None:
        super().__init__(apply, stack)
        self.steps = {"(atari)": partial(GreyFrames, size=size), **self.steps}


def layers(env: Env) -> list[Any]:
    """The env's wrappers from the outside in, and the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _check_arguments(name: str, wrap: partial[Env]) -> None:
    try:
        inspect.signature(wrap.func).bind(None, *wrap.args, **wrap.keywords)
    except TypeError as error:
        known = ", ".join(list(inspect.signature(wrap.func).parameters)[1:]) or "none"
        raise ConfigError(f"wrapper.apply.{name}: {error}. Its keys are: {known}.") from None
