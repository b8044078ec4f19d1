"""The `wrapper` group. The same code wraps a live env and a dataset's playback."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
from annotated_types import Le

from rlx.envs.arguments import as_wanted
from rlx.envs.atari import GreyFrames
from rlx.envs.gym_values import Path, as_space, assembled, layers, pick
from rlx.envs.inspection import is_foreign
from rlx.envs.key_order import InKeyOrder, Order
from rlx.envs.masks import MaskedEnv, MaskSource
from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.reproducibility.generators import seeded_construction

Env = gym.Env[Any, Any]
Wrap = Callable[[Env], Env]
KeyOrder = Order | Literal["auto"] | None

Stack = Annotated[Count, Le(1024)]
TRAINING_ONLY = "_training_only_"

# Their statistics would stay behind in the training env, out of reach of evaluation and export.
NORMALIZING = (gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward)


class Wrappers:
    """Applies `apply` in order. Frame stacking stands apart, so that buffers can skip it."""

    def __init__(
        self, apply: dict[str, Any], stack: Stack = 1, key_order: KeyOrder = "auto"
    ) -> None:
        self.steps: dict[str, Wrap] = {}
        self.training_only: set[str] = set()
        self._add(apply)
        self.stack, self.key_order = stack, key_order
        self.mask: MaskSource | None = None

    @property
    def are_foreign(self) -> bool:
        return any(map(is_foreign, self.steps.values()))

    def followed_by(self, more: dict[str, Any]) -> Self:
        """A name that is here already keeps its place, and None removes it."""
        other = copy.copy(self)
        other._add(more)
        return other

    def masked(self, action_mask: str | None) -> Self:
        """`action_mask` is the key of the `spec` group."""
        return self._changed(mask=None if action_mask is None else MaskSource(action_mask))

    def in_order(self, key_order: Order | None) -> Self:
        """It settles `key_order`, if that is `auto`."""
        return self._changed(key_order=key_order) if self.key_order == "auto" else self

    def without_steps(self) -> Self:
        return self._changed(steps={}, key_order=None)

    def _changed(self, **attributes: Any) -> Self:
        vars(other := copy.copy(self)).update(attributes)
        return other

    def _add(self, apply: dict[str, Any]) -> None:
        steps, self.training_only = self.steps | apply, self.training_only - apply.keys()
        self.steps = {name: wrap for name, wrap in steps.items() if wrap}
        for name, wrap in self.steps.items():
            if isinstance(wrap, partial) and TRAINING_ONLY in wrap.keywords:
                keywords = dict(wrap.keywords)
                self.training_only |= {name} if keywords.pop(TRAINING_ONLY) else set()
                self.steps[name] = partial(wrap.func, *wrap.args, **keywords)

    def wrap(self, env: Env) -> Env:
        if isinstance(self.key_order, list):
            env = InKeyOrder(env, self.key_order)
        # What a wrapper draws, such as a projection, must be the same for any env and dataset.
        with seeded_construction(0 if self.are_foreign else None):
            for name, wrap in self.steps.items():
                env = applied(name, wrap, env) if isinstance(wrap, partial) else wrap(env)
                if not isinstance(env, gym.Env):
                    raise ConfigError(f"wrapper.apply.{name} gave {env!r}, which is not an env.")
        for layer in layers(env):
            if isinstance(layer, NORMALIZING):
                raise ConfigError(
                    f"Gymnasium's {type(layer).__name__} keeps statistics that the saved policy "
                    "would lack. Remove it, and use normalization=running."
                )
        return env if self.mask is None else MaskedEnv(env, self.mask)

    def stacked(self, env: Env) -> Env:
        if self.stack == 1:
            return env
        # Gymnasium's stack keeps references, and an env may write every frame into one array.
        space = env.observation_space
        copying: Env = gym.wrappers.TransformObservation(
            env, partial(_copied, space), as_space(assembled(space, _stackable))
        )
        return gym.wrappers.FrameStackObservation(copying, self.stack)


class AtariWrappers(Wrappers):
    """Grey squares of `size` pixels, and then `apply`."""

    NAME = "(atari)"

    def __init__(
        self,
        apply: dict[str, Any],
        stack: Stack = 4,
        size: Annotated[Count, Le(4096)] = 84,
        key_order: KeyOrder = "auto",
    ) -> None:
        super().__init__(apply, stack, key_order)
        self.size, self.steps = size, {self.NAME: partial(GreyFrames, size=size), **self.steps}


def _stackable(_: Path, space: gym.Space[Any]) -> gym.Space[Any]:
    """Gymnasium cannot stack a space of an env's own. No policy sees such a leaf, so it is 0."""
    is_odd = space.shape is None and not isinstance(space, gym.spaces.Text)
    return gym.spaces.Discrete(1) if is_odd else space


def _copied(space: gym.Space[Any], value: Any) -> Any:
    def copied(path: Path, leaf: gym.Space[Any]) -> Any:
        if isinstance(leaf, gym.spaces.Text):
            return pick(value, path)
        return 0 if leaf.shape is None else np.array(pick(value, path), leaf.dtype)

    return assembled(space, copied)


def applied(name: str, wrap: partial[Env], env: Env) -> Env:
    keywords, signature = as_wanted(wrap.func, wrap.keywords), inspect.signature(wrap.func)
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
