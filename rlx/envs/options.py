"""The `env` group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from annotated_types import Ge, Interval, Le
from gymnasium.envs.registration import EnvSpec

from rlx.envs.atari import Console
from rlx.envs.factory import STICKY, EnvFactory
from rlx.envs.maker import EnvMaker, is_atari, registered
from rlx.envs.native.ale import batched_atari
from rlx.envs.native.env_pool import PREFIX, registration_of
from rlx.envs.native.maker import NativeMaker, is_only_batched
from rlx.envs.tasks.assignments import Assignment, assignments
from rlx.envs.wrappers import AtariWrappers, Wrappers
from rlx.errors import ConfigError
from rlx.ranges import Count, Fraction, Natural, Positive, Repeats
from rlx.util.config_keys import flat
from rlx.util.processes import usable_cores
from rlx.util.progress import notice

Vector = Literal["sync", "async", "native"]
Workers = Annotated[Count, Le(1024)] | Literal["auto"]
Frames = Annotated[Count, Le(1000)]
Side = Annotated[int, Ge(8), Le(4096)]
IdleFrames = Annotated[Natural, Le(100_000)]
LayoutSeed = Annotated[int, Interval(ge=0, lt=2**63)] | Literal["auto", "seed"] | None


class EnvOption:
    """`env=none`, and what a run asks of the `env` group."""

    exists: ClassVar[bool] = False
    needs_dataset: ClassVar[bool] = False
    has_agents: ClassVar[bool] = False  # several of them
    num_envs = 1
    vector: Vector = "sync"
    workers: Workers = 1
    timeout: float | None = None
    layout_seed: LayoutSeed = "seed"
    info_keys: Sequence[str] = ()
    clip_rewards = life_loss = False
    action_repeat = 1

    @property
    def is_optional(self) -> bool:
        """Whether nobody asked for this very env, so that the run can do `without` it."""
        return False

    def settled(self, layout_seed: int | None, recordings: Sequence[dict[str, Any]]) -> Self:
        """With no `auto` left. The arguments are of the run or datasets that this builds on."""
        return self

    def without(self, reason: str) -> Self:
        return self

    def maker(self, seed: int) -> EnvMaker | None:
        """`seed` is the one that the run trained with."""
        return None

    def factory(self, maker: EnvMaker, wrappers: Wrappers) -> EnvFactory:
        if not isinstance(maker, NativeMaker):
            return EnvFactory(maker, wrappers)
        if isinstance(wrappers, AtariWrappers):
            raise ConfigError("With env.vector=native, wrapper=atari needs env=atari.")
        return _wrapped_as_a_batch(maker, wrappers)


@dataclass(frozen=True)
class Registered(EnvOption):
    """The keys that every env has."""

    exists = True
    id: str
    kwargs: dict[str, Any]
    num_envs: Repeats = 1
    vector: Vector = "sync"
    workers: Workers = "auto"
    timeout: Positive | None = 60
    info_keys: Sequence[str] = ()
    set: dict[str, Any] | None = None

    @property
    def assignments(self) -> dict[str, Assignment]:
        return assignments(self.set or {}, "env.set")

    def settled(self, layout_seed: int | None, recordings: Sequence[dict[str, Any]]) -> Self:
        workers = self._workers()
        if not self.id:
            return replace(self, workers=workers)
        registration, (module, colon, _) = self._registration(), self.id.rpartition(":")
        id = module + colon + registration.id  # with its version, if none was given
        return replace(self, id=id, workers=workers, vector=self._vector(registration))

    def maker(self, seed: int, varied: dict[str, Assignment] | None = None) -> EnvMaker | None:
        """A variant has its own assignments."""
        if not self.id:
            return None
        registration, every = self._registration(), self.assignments if varied is None else varied
        layout_seed = seed if isinstance(self.layout_seed, str) else self.layout_seed
        given = {path: each for path, each in every.items() if each.value is not None}
        for path in given.keys() & flat(self.kwargs):
            notice(f"{given[path].key} overwrites the env's argument {path}.", once=True)
        kind = NativeMaker if self._vector(registration) == "native" else EnvMaker
        return kind(registration, *self._arguments(registration), layout_seed, given)

    def _workers(self) -> int:
        return min(usable_cores() if self.workers == "auto" else self.workers, self.num_envs)

    def _arguments(self, registration: EnvSpec) -> tuple[dict[str, Any], Console]:
        return self.kwargs, Console()

    def _registration(self) -> EnvSpec:
        return registration_of(self.id) if self.id.startswith(PREFIX) else registered(self.id)

    def _vector(self, registration: EnvSpec) -> Vector:
        if is_only_batched(registration):
            if self.vector == "async":
                raise ConfigError(f"{self.id} exists only as a batch. Use env.vector=native.")
            return "native"
        if self.vector == "native" and registration.vector_entry_point is None:
            raise ConfigError(
                f"{self.id} has no batched form (a vector_entry_point). Use env.vector=async."
            )
        return self.vector


@dataclass(frozen=True)
class Gym(Registered):
    layout_seed: LayoutSeed = "auto"
    action_repeat: Frames = 1
    pixels: Side | None = None
    keep_state: bool = False

    def maker(self, seed: int, varied: dict[str, Assignment] | None = None) -> EnvMaker | None:
        maker = super().maker(seed, varied)
        if self.keep_state is True and self.pixels is None:
            raise ConfigError("env.keep_state keeps the observation beside env.pixels. Set that.")
        if maker is None or (self.action_repeat == 1 and self.pixels is None):
            return maker
        if isinstance(maker, NativeMaker):
            raise ConfigError(
                "env.action_repeat and env.pixels need single envs. Use env.vector=sync or async."
            )
        return replace(
            maker, action_repeat=self.action_repeat, pixels=self.pixels, keep_state=self.keep_state
        )

    def settled(self, layout_seed: int | None, recordings: Sequence[dict[str, Any]]) -> Self:
        env = super().settled(layout_seed, recordings)
        if self.layout_seed != "auto":
            return env
        return replace(env, layout_seed="seed" if layout_seed is None else layout_seed)


@dataclass(frozen=True)
class Atari(Registered):
    """The protocol of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""

    frame_skip: Frames = 4
    sticky_actions: Fraction = 0.25
    noop_max: IdleFrames = 30
    fire_reset: bool = False
    life_loss: bool = True
    clip_rewards: bool = True
    snapshot_reset: bool = True

    def _arguments(self, registration: EnvSpec) -> tuple[dict[str, Any], Console]:
        for kwarg, key in {"frameskip": "frame_skip", STICKY: "sticky_actions"}.items():
            if kwarg in self.kwargs:
                raise ConfigError(f"With env=atari, set env.{key} instead of env.kwargs.{kwarg}.")
        if not is_atari(registration):
            raise ConfigError(f"env=atari needs an ALE game, not env.id={self.id}. Use env=gym.")
        single_frames = self.kwargs | {"frameskip": 1, STICKY: self.sticky_actions}
        return single_frames, Console(self.frame_skip, self.noop_max, self.fire_reset)

    def factory(self, maker: EnvMaker, wrappers: Wrappers) -> EnvFactory:
        if not isinstance(maker, NativeMaker):
            return EnvFactory(maker, wrappers, self.snapshot_reset)
        if not isinstance(wrappers, AtariWrappers):
            raise ConfigError("With env.vector=native, env=atari needs wrapper=atari.")
        return _wrapped_as_a_batch(batched_atari(maker, wrappers.size), wrappers)


def _wrapped_as_a_batch(maker: NativeMaker, wrappers: Wrappers) -> EnvFactory:
    own: Any = {name: wrap for name, wrap in wrappers.steps.items() if name != AtariWrappers.NAME}
    if (mask := wrappers.mask) is not None and mask.kind != "observation":
        raise ConfigError(
            f"With env.vector=native, the mask must be in the observation, not {mask.text}. Use "
            "spec.action_mask=observation.KEY, or single envs with env.vector=async."
        )
    return EnvFactory(replace(maker, wrappers=own), wrappers.without_steps())
