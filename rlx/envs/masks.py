"""Action masks. A wrapper puts the mask into the observation, so that whatever stores, stacks or
exports observations carries it too. Workers use this, so it must not import torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.envs.action_masks import LEAF, METHOD, REST, Choices, MaskError, random_action, replaced
from rlx.envs.gym_values import (
    Path,
    as_space,
    assembled,
    leaves_of,
    pick,
    reset,
    sampled_space,
    step,
)
from rlx.envs.info import entries, entry
from rlx.errors import ConfigError, nearest

Env = gym.Env[Any, Any]


@dataclass(frozen=True)
class MaskSource:
    """A value of `spec.action_mask`."""

    text: str

    def __post_init__(self) -> None:
        if self.text != METHOD and not (self.kind in ("info", "observation") and self.key):
            raise ConfigError(
                f"spec.action_mask={self.text} must be info.PATH, observation.KEY, or {METHOD} "
                "for the env's method of that name."
            )

    @property
    def kind(self) -> str:
        return self.text.partition(".")[0]

    @property
    def key(self) -> str:
        return self.text.partition(".")[2]

    @property
    def path(self) -> Path:
        """Where the policy finds the mask in an observation."""
        return tuple(self.key.split(".")) if self.kind == "observation" else (LEAF,)

    def put(self, mask: Any, observation: Any) -> Any:
        """The observation with the mask. It does the same for their spaces."""
        if self.kind == "observation":
            return replaced(observation, self.path, mask)
        parts = observation if hasattr(observation, "keys") else {REST: observation}
        return {**parts, LEAF: mask}


class MaskedEnv(gym.Wrapper[Any, Any, Any, Any]):
    latest_mask: NDArray[Any]

    def __init__(self, env: Env, source: MaskSource) -> None:
        super().__init__(env)
        self.choices, self._source, space = Choices(env.action_space), source, env.observation_space
        _require_source(env, source)
        if source.kind == METHOD:
            # A wrapper's own method would ask the simulator, which a dataset lacks.
            is_recording = getattr(env.unwrapped, "is_recording", False)
            self._method = (env.unwrapped if is_recording else env).get_wrapper_attr(METHOD)
        leaf = gym.spaces.MultiBinary(self.choices.size)
        self.observation_space = as_space(source.put(leaf, assembled(space, lambda _, s: s)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self.choices.require_allowed(self.latest_mask, action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        try:
            seen = self._with_mask(observation, info)
        except Exception:
            if not terminated:
                raise
            # Nothing is chosen there, so the env need not have a mask. Only hindsight reads it.
            self.latest_mask = np.ones(self.choices.size, np.int8)
            seen = self._source.put(self.latest_mask, observation)
        return seen, reward, terminated, truncated, info

    def random_legal_action(self, rng: np.random.Generator) -> Any:
        return self.choices.sample(self.latest_mask, rng)

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> Any:
        source = self._source
        if source.kind == "observation":
            given = pick(observation, source.path)
        elif source.kind == METHOD:
            given = self._method()
        elif (given := entry(info, source.key)) is None:
            found = ", ".join(".".join(path) for path, _ in entries(info)) or "nothing"
            raise MaskError(
                f"spec.action_mask={source.text} must come with every reset and every step that "
                f"is not terminal, but one info holds: {found}."
            )
        self.latest_mask = self.choices.mask(given)
        self.choices.require_a_choice(self.latest_mask)
        return source.put(self.latest_mask.copy(), observation)


def random_steps(env: Env, seed: int) -> Iterator[tuple[Any, float, bool, bool, dict[str, Any]]]:
    """Random play, episode after episode."""
    space = sampled_space(env.action_space, seed)
    for episode in count():
        reset(env, (seed + episode) % 2**31)
        over = False
        while not over:
            yield (result := step(env, random_action(env, space)))
            over = any(result[2:4])


def _require_source(env: Env, source: MaskSource) -> None:
    space, key = env.observation_space, f"spec.action_mask={source.text}"
    if source.kind == "observation":
        paths = leaves_of(space)
        if not any(path[: len(source.path)] == source.path for path in paths):
            hint = nearest(source.text, (".".join(("observation", *p)) for p in paths if p))
            raise ConfigError(f"{key} names a leaf that the observation lacks. {hint}")
    elif isinstance(space, gym.spaces.Dict) and LEAF in space.spaces:
        raise ConfigError(
            f"{key} would replace the observation's own {LEAF}. "
            f"Use spec.action_mask=observation.{LEAF}."
        )
    elif source.kind == METHOD and not env.has_wrapper_attr(METHOD):
        raise ConfigError(
            f"{key} names a method that the env lacks. If its info or observation has the mask, "
            "write info.PATH or observation.KEY."
        )
