"""Setting attributes of the unwrapped env at the start of each episode."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from rlx.envs.tasks.assignments import Assignment
from rlx.envs.tasks.attribute import UNKNOWN, Attribute, held_at, put_at
from rlx.envs.tasks.derived import Derived, is_physics
from rlx.errors import ConfigError
from rlx.util.progress import notice
from rlx.util.schedule import is_number

SET = "env_set"


class Settings:
    """The assignments of one env, and all that must follow them."""

    def __init__(self, env: Any, assignments: Iterable[Assignment]) -> None:
        self.attributes = {each.path: Attribute(env, each) for each in assignments}
        self._derived = Derived(
            env, {p: each.assignment.key for p, each in self.attributes.items()}
        )

    def put(self, values: Mapping[str, Any]) -> None:
        for path, value in values.items():
            self.attributes[path].set(value)
        self._derived.update()


class SetAttributes(gym.Wrapper[Any, Any, Any, Any]):
    """Training sets `run_step` before a reset. Elsewhere a schedule stands at its end.

    Each step's info has the episode's drawn and scheduled numbers, under `env_set`.
    """

    def __init__(self, env: gym.Env[Any, Any], assignments: Iterable[Assignment]) -> None:
        super().__init__(env)
        self.run_step: float = math.inf
        self._settings = Settings(env.unwrapped, assignments)
        self._attributes, self.put = self._settings.attributes, self._settings.put
        self._seeds = np.random.default_rng(0)
        self._set(seed=0)  # wrappers may read the attributes as they are made
        for path, attribute in self._attributes.items():
            if attribute.assignment.varies:  # what its ends lead to is refused before training
                for value in (*attribute.assignment.value.values, self._values[path]):
                    self.put({path: value})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._set(int(self._seeds.integers(2**63)))
        before = {path: each.snapshot() for path, each in self._attributes.items()}
        with self._lent():
            result = self.env.reset(seed=seed, options=options)
        for path, attribute in self._attributes.items():
            if not data_equivalence(attribute.snapshot(), before[path], exact=True):
                self.put({path: self._values[path]})
                if not attribute.shared:
                    notice(
                        f"The env's reset overwrites {attribute.assignment.key}, so it is set "
                        "again afterwards. An episode's first observation may not show it.",
                        once=True,
                    )
        return result

    def step(self, action: Any) -> Any:
        with self._lent():
            *outcome, info = self.env.step(action)
        return *outcome, info | self._info if self._info else info

    def paths_behind(self, results: Callable[[], Any]) -> list[str]:
        """Of the values that vary, those whose loss would change what `results` gives."""
        expected, paths = results(), []
        for path, attribute in self._attributes.items():
            if attribute.assignment.varies and not is_physics(self.unwrapped, path):
                try:
                    self.put({path: UNKNOWN})
                    is_needed = not data_equivalence(results(), expected, exact=True)
                except Exception:
                    is_needed = True
                paths += [path] * is_needed
                self.put(self._values)
        return paths

    def _set(self, seed: int) -> None:
        self._values = {p: each.value(seed, self.run_step) for p, each in self._attributes.items()}
        self.put(self._values)
        varying = (path for path, each in self._attributes.items() if each.assignment.varies)
        numbers = {path: self._values[path] for path in varying if is_number(self._values[path])}
        self._info = {SET: numbers} if numbers else {}

    def _lent(self) -> AbstractContextManager[Any]:
        """The env's code may read a shared object by another name than the instance's."""
        if not (shared := [each for each in self._attributes.values() if each.shared]):
            return nullcontext()
        stack = ExitStack()
        for attribute in shared:
            owner, name = attribute.shared
            stack.callback(put_at, owner, name, held_at(owner, name))
            put_at(owner, name, attribute.fitted(self._values[attribute.assignment.path]))
        return stack


def set_once(env: Any, assignments: Iterable[Assignment]) -> None:
    """For a native vector env, whose episodes do not start together."""
    settings = Settings(env, assignments)
    for assignment in (attribute.assignment for attribute in settings.attributes.values()):
        if assignment.varies:
            raise ConfigError(
                f"{assignment.key} changes between episodes, which needs single envs. "
                "Use env.vector=sync or env.vector=async."
            )
        settings.put({assignment.path: assignment.value})
