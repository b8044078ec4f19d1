"""The `env` group."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from annotated_types import Interval

from rlx.envs.atari import Console
from rlx.envs.factory import EnvFactory
from rlx.envs.maker import EnvMaker, is_atari, registered
from rlx.envs.native.ale import batched_atari
from rlx.envs.native.env_pool import PREFIX, registration_of
from rlx.envs.native.maker import NativeMaker, is_only_batched
from rlx.envs.tasks.assignments import Assignment, assignments
from rlx.envs.wrappers import AtariWrappers, Wrappers
from rlx.errors import ConfigError
from rlx.ranges import Count, Fraction, Natural, Positive
from rlx.util.config_keys import flat
from rlx.util.processes import usable_cores
from rlx.util.progress import notice

Vector = Literal["sync", "async", "native"]
Workers = Count | Literal["auto"]
LayoutSeed = Annotated[int, Interval(ge=0, lt=2**63)] | Literal["auto", "seed"] | None


class EnvOption(ABC):
    """What a run asks of the `env` group. `chosen` holds what its `auto` keys came to."""

    def __init__(self) -> None:
        self.num_envs: int = 1
        self.vector: Vector = "sync"
        self.workers = 1
        self.timeout: float | None = None
        self.clip_rewards = self.life_loss = False
        self.info_keys: Sequence[str] = ()
        self.layout_seed: LayoutSeed = "seed"
        self.chosen: dict[str, Any] = {}

    def adopt_layout(self, seed: int | None) -> None:
        """`seed` is that of the run or dataset that this run builds on."""
        if self.layout_seed == "auto" and seed is not None:
            self.layout_seed = self.chosen["layout_seed"] = seed

    @abstractmethod
    def maker(self, seed: int) -> EnvMaker | None:
        """`seed` is the one that the run trained with."""

    def factory(self, maker: EnvMaker, wrappers: Wrappers) -> EnvFactory:
        if not isinstance(maker, NativeMaker):
            return EnvFactory(maker, wrappers)
        if isinstance(wrappers, AtariWrappers):
            raise ConfigError("With env.vector=native, wrapper=atari needs env=atari.")
        return _wrapped_as_a_batch(maker, wrappers)


class NoEnv(EnvOption):
    """No env: training is offline, and nothing is evaluated."""

    def maker(self, seed: int) -> None:
        return None


class Gym(EnvOption):
    def __init__(
        self,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count = 1,
        vector: Vector = "sync",
        workers: Workers = "auto",
        timeout: Positive | None = 60,
        layout_seed: LayoutSeed = "auto",
        info_keys: Sequence[str] = (),
        set: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.id, self.kwargs, self.num_envs, self.vector = id, kwargs, num_envs, vector
        self.workers = min(usable_cores() if workers == "auto" else workers, num_envs)
        self.timeout, self.layout_seed, self.info_keys = timeout, layout_seed, info_keys
        self.assignments = assignments(set or {}, "env.set")
        self.chosen["workers"] = self.workers
        self._typed_kwargs = kwargs

    def add_kwarg(self, name: str, value: Any) -> None:
        self.kwargs = self.kwargs | {name: value}
        self.chosen["kwargs"] = self._typed_kwargs | {name: value}

    def varied(self, id: str, kwargs: dict[str, Any], assignments: dict[str, Assignment]) -> Self:
        other = copy.copy(self)
        other.id, other.kwargs, other.assignments, other.chosen = id, kwargs, assignments, {}
        return other

    def maker(self, seed: int) -> EnvMaker | None:
        return self._maker(seed, Console())

    def _maker(self, seed: int, console: Console) -> EnvMaker:
        registration = (
            registration_of(self.id) if self.id.startswith(PREFIX) else registered(self.id)
        )
        module, colon, _ = self.id.rpartition(":")
        self.chosen["id"] = module + colon + registration.id  # with its version, if none was given
        if self.layout_seed == "auto":
            self.layout_seed = self.chosen["layout_seed"] = "seed"
        layout_seed = seed if isinstance(self.layout_seed, str) else self.layout_seed
        if is_only_batched(registration):
            if self.vector == "async":
                raise ConfigError(f"{self.id} exists only as a batch. Use env.vector=native.")
            self.vector = self.chosen["vector"] = "native"
        elif self.vector == "native" and registration.vector_entry_point is None:
            raise ConfigError(
                f"{self.id} has no batched form (a vector_entry_point). Use env.vector=async."
            )
        given = {path: each for path, each in self.assignments.items() if each.value is not None}
        for path in given.keys() & flat(self.kwargs):
            notice(f"{given[path].key} overwrites the env's argument {path}.", once=True)
        kind = NativeMaker if self.vector == "native" else EnvMaker
        return kind(registration, self.kwargs, console, layout_seed, given)


class Atari(Gym):
    """The protocol of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""

    def __init__(
        self,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count = 1,
        vector: Vector = "sync",
        workers: Workers = "auto",
        timeout: Positive | None = 60,
        frame_skip: Count = 4,
        sticky_actions: Fraction = 0.25,
        noop_max: Natural = 30,
        fire_reset: bool = False,
        life_loss: bool = True,
        clip_rewards: bool = True,
        snapshot_reset: bool = True,
        info_keys: Sequence[str] = (),
        set: dict[str, Any] | None = None,
    ) -> None:
        for kwarg, key in {
            "frameskip": "frame_skip",
            "repeat_action_probability": "sticky_actions",
        }.items():
            if kwarg in kwargs:
                raise ConfigError(f"With env=atari, set env.{key} instead of env.kwargs.{kwarg}.")
        single_frames = {"frameskip": 1, "repeat_action_probability": sticky_actions}
        super().__init__(id, kwargs, num_envs, vector, workers, timeout, "seed", info_keys, set)
        self.kwargs = kwargs | single_frames
        self.console = Console(frame_skip, noop_max, fire_reset)
        self.life_loss, self.clip_rewards = life_loss, clip_rewards
        self.snapshot_reset = snapshot_reset

    def maker(self, seed: int) -> EnvMaker:
        maker = self._maker(seed, self.console)
        if not is_atari(maker.registration):
            raise ConfigError(f"env=atari needs an ALE game, not env.id={self.id}. Use env=gym.")
        return maker

    def factory(self, maker: EnvMaker, wrappers: Wrappers) -> EnvFactory:
        if not isinstance(maker, NativeMaker):
            return EnvFactory(maker, wrappers, self.snapshot_reset)
        if not isinstance(wrappers, AtariWrappers):
            raise ConfigError("With env.vector=native, env=atari needs wrapper=atari.")
        return _wrapped_as_a_batch(batched_atari(maker, wrappers.size), wrappers)


def _wrapped_as_a_batch(maker: NativeMaker, wrappers: Wrappers) -> EnvFactory:
    own: Any = {name: wrap for name, wrap in wrappers.steps.items() if name != AtariWrappers.NAME}
    outer = Wrappers({}, wrappers.stack, None)
    outer.training_only = wrappers.training_only
    outer.mask = mask = wrappers.mask
    if mask is not None and mask.kind != "observation":
        raise ConfigError(
            f"With env.vector=native, the mask must be in the observation, not {mask.text}. Use "
            "spec.action_mask=observation.KEY, or single envs with env.vector=async."
        )
    return EnvFactory(replace(maker, wrappers=own), outer)
