"""Making every generator that an env draws from follow its episode's seed."""

import copy
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

import gymnasium as gym

from rlx.envs.gym_values import layers
from rlx.envs.inspection.attributes import foreign_attributes, held_by, is_foreign
from rlx.envs.inspection.named_values import named_by
from rlx.reproducibility import generators

T = TypeVar("T")

WATCHED_CALLS = 200
TORCH_DRAWS = ("rand", "normal", "bernoulli", "multinomial")


def with_own_randomness(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Gymnasium's own envs and wrappers need nothing, and so pay nothing."""
    return OwnRandomness(env) if any(map(foreign_attributes, layers(env))) else env


class OwnRandomness(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds the env's generators at each seeded reset, and swaps in its own states of shared ones.

    Swapping the global generators takes longer than a small env's step. So it stops after
    `WATCHED_CALLS`, unless the env has drawn from one by then, or its code shows that it can.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._globals = generators.global_generators()
        held, named = _look_into(env)
        self._shared = _generators_among(held_by(named), self._globals)
        self._owned = _generators_among(held, [*self._globals, *self._shared])
        draws = any(_is_draw_from(self._globals, value) for value in named)
        self.calls_to_watch: int | None = None if draws else WATCHED_CALLS
        self._states: list[Any] = []  # of the shared generators, and then of the global ones
        self._as_seeded: list[Any] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seed_all(seed)
        return self._with_own(partial(self.env.reset, seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._with_own(partial(self.env.step, action))

    def _swapped(self) -> list[Any]:
        return self._shared + (self._globals if self.calls_to_watch != 0 else [])

    def _seed_all(self, seed: int) -> None:
        before = [generators.state_of(generator) for generator in self._swapped()]
        # Not the episode's own seed, so that an env which seeds the globals with that is noticed.
        for generator in self._globals if self.calls_to_watch != 0 else ():
            generators.reseed(generator, (seed + 1) % 2**32)
        for number, generator in enumerate([*self._owned, *self._shared], 1):
            generators.reseed(generator, (seed + number * 2_654_435_761) % 2**32)
        self._states = self._as_seeded = generators.swap_states(self._swapped(), before)

    def _with_own(self, call: Callable[[], T]) -> T:
        if not self._states:
            return call()
        swapped = self._swapped()
        outside = generators.swap_states(swapped, self._states)
        try:
            return call()
        finally:
            self._states = generators.swap_states(swapped, outside)
            if self.calls_to_watch:
                self._watch()

    def _watch(self) -> None:
        assert self.calls_to_watch is not None
        first = len(self._shared)
        if not all(map(generators.same_state, self._states[first:], self._as_seeded[first:])):
            self.calls_to_watch = None
            return
        self.calls_to_watch -= 1
        if not self.calls_to_watch:
            del self._states[first:]


def _look_into(env: gym.Env[Any, Any]) -> tuple[list[Any], list[Any]]:
    """What the env's attributes hold, and what its code names."""
    for layer in filter(is_foreign, layers(env)):
        # A space that a class or module holds has one generator for all instances.
        given = {name: getattr(type(layer), name, None) for name in dir(type(layer))} | vars(layer)
        spaces = {name: value for name, value in given.items() if isinstance(value, gym.Space)}
        vars(layer).update(copy.deepcopy(spaces))
    held = held_by([foreign_attributes(layer) for layer in layers(env)])
    held = [value.np_random if issubclass(type(value), gym.Space) else value for value in held]
    code = [*map(type, layers(env)), *(value for value in held if type(value) is FunctionType)]
    return held, [value for root in filter(is_foreign, code) for value in named_by(root)]


def _generators_among(values: list[Any], skipped: list[Any]) -> list[Any]:
    found = {id(value): value for value in values if generators.is_generator(value)}
    return [value for value in found.values() if not any(value is other for other in skipped)]


def _is_draw_from(global_generators: list[Any], function: Any) -> bool:
    if type(function) is BuiltinFunctionType and function.__module__ == "torch":
        return function.__name__.startswith(TORCH_DRAWS)
    owner = (
        function.__self__ if callable(function) and hasattr(type(function), "__self__") else None
    )
    return any(owner is generator for generator in global_generators)
