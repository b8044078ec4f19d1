"""Keeping apart envs that draw from Python's or NumPy's global generator."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class OwnRandomness:
    """Gives one env global generators of its own, seeded for each episode.

    Swapping them in takes longer than a small env's step, so an env gets them after its first
    reset only if that reset used them.
    """

    def __init__(self) -> None:
        self._needed: bool | None = None
        self._state: Any = None

    def reset(self, seed: int, reset_env: Callable[[], T]) -> T:
        if self._needed is False:
            return reset_env()
        # Not the episode's own seed, so that an env which seeds them with that is noticed.
        seeded = random.Random(seed + 1).getstate(), np.random.RandomState(seed + 1).get_state()
        self._state = seeded
        result = self._with_own(reset_env)
        if self._needed is None:
            self._needed = _comparable(self._state) != _comparable(seeded)
        return result

    def step(self, step_env: Callable[..., T], *arguments: Any) -> T:
        return self._with_own(step_env, *arguments) if self._needed else step_env(*arguments)

    def _with_own(self, function: Callable[..., T], *arguments: Any) -> T:
        shared = _swap(self._state)
        try:
            return function(*arguments)
        finally:
            self._state = _swap(shared)


def _swap(state: Any) -> Any:
    before = random.getstate(), np.random.get_state()
    random.setstate(state[0])
    np.random.set_state(state[1])
    return before


def _comparable(state: Any) -> Any:
    python, (_, keys, *rest) = state
    return python, keys.tobytes(), rest
