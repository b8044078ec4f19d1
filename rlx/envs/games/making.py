"""`env=pettingzoo`, and making its envs."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlx.envs.arguments import as_wanted
from rlx.envs.factory import EnvFactory
from rlx.envs.games.finding import Interface, found
from rlx.envs.games.game import AtOnce, InTurns
from rlx.envs.inspection import with_own_randomness
from rlx.envs.maker import EnvMaker
from rlx.envs.options import LayoutSeed, Registered, Vector
from rlx.envs.tasks.assignments import Assignment
from rlx.envs.tasks.set_attributes import SetAttributes
from rlx.envs.wrappers import AtariWrappers, Env, Wrappers, applied
from rlx.errors import ConfigError, UserError
from rlx.reproducibility.generators import seeded_construction


@dataclass(frozen=True)
class GameMaker(EnvMaker):
    """It makes the PettingZoo env itself."""

    interface: Interface = "auto"

    def __call__(self, render_mode: str | None = None) -> Any:
        from pettingzoo.env_registry.exceptions import FailedToImport

        name, make = found(self.registration.id, self.interface)
        kwargs = copy.deepcopy(self.kwargs) | ({"render_mode": render_mode} if render_mode else {})
        try:
            with seeded_construction(self.layout_seed):
                env = make(**as_wanted(make, kwargs))
        except FailedToImport as error:
            raise ConfigError(
                f"{name} needs a missing package ({error.__cause__}). {error}"
            ) from None
        except TypeError as error:
            if not any(f"keyword argument '{key}'" in str(error) for key in kwargs):
                raise
            cause = "render" if "'render_mode'" in str(error) else "be made with these env.kwargs"
            raise ConfigError(f"{name} cannot {cause}: {error}") from None
        return _required_game(env, f"env.id={name}")

    @property
    def is_shipped(self) -> bool:
        return False


@dataclass(frozen=True)
class GameFactory(EnvFactory):
    """Its envs are `Game`s. With `central`, their turns hold the global state."""

    central: bool = False

    def for_evaluation(self, render: bool | str = False) -> Env:
        scored = replace(self, central=False).as_scored()
        return scored.wrapped(scored.maker("rgb_array" if render is True else render or None))

    def wrapped(self, bare: Any) -> Env:
        from pettingzoo import ParallelEnv

        try:
            inner = bare
            with seeded_construction(0):
                for name, wrap in self.wrappers.steps.items():
                    inner = _required_game(_wrapped(name, wrap, inner), f"wrapper.apply.{name}")
            kind = AtOnce if isinstance(inner, ParallelEnv) else InTurns
            env: Env = kind(inner, self.wrappers.mask, self.central)
            if self.maker.assignments:
                env = SetAttributes(env, self.maker.assignments.values())
            if self.resets_once:
                with seeded_construction(seed := self.maker.layout_seed):
                    env.reset(seed=seed and seed % 2**31)
        except BaseException:
            bare.close()
            raise
        return with_own_randomness(env)


@dataclass(frozen=True)
class PettingZoo(Registered):
    has_agents = True
    layout_seed: LayoutSeed = "auto"
    interface: Interface = "auto"

    def settled(self, layout_seed: int | None, recordings: Sequence[dict[str, Any]]) -> Self:
        env = replace(self, id=self._registration().id, workers=self._workers())
        if self.layout_seed != "auto":
            return env
        return replace(env, layout_seed="seed" if layout_seed is None else layout_seed)

    def maker(self, seed: int, varied: dict[str, Assignment] | None = None) -> EnvMaker:
        plain = super().maker(seed, varied)
        assert plain is not None
        return GameMaker(**vars(plain), interface=self.interface)

    def factory(self, maker: EnvMaker, wrappers: Wrappers) -> EnvFactory:
        if isinstance(wrappers, AtariWrappers):
            raise ConfigError("wrapper=atari is for one agent. Put PettingZoo's in wrapper.apply.")
        if wrappers.mask is not None and not wrappers.mask.key:
            raise ConfigError(
                "With env=pettingzoo, spec.action_mask is observation.KEY or info.PATH."
            )
        return GameFactory(maker, wrappers)

    def _registration(self) -> EnvSpec:
        if not self.id:
            raise ConfigError("env=pettingzoo needs an env.id, such as mpe2.simple_spread_v4.")
        registration = EnvSpec("Game")
        registration.id = found(self.id, self.interface)[0]  # not every id is one of Gymnasium's
        return registration

    def _vector(self, registration: EnvSpec) -> Vector:
        if self.vector == "native":
            raise ConfigError("A PettingZoo env has no batched form. Use env.vector=async.")
        return self.vector


def _wrapped(name: str, wrap: Any, env: Any) -> Any:
    target = wrap.func if isinstance(wrap, partial) else wrap
    if isinstance(target, type) and issubclass(target, gym.Env):
        raise ConfigError(
            f"wrapper.apply.{name} wraps a Gymnasium env. For several agents, use a wrapper of "
            "pettingzoo.utils.wrappers, of SuperSuit, or your own."
        )
    try:
        return applied(name, wrap, env) if isinstance(wrap, partial) else wrap(env)
    except AssertionError as error:  # how PettingZoo's wrappers refuse the other interface
        raise UserError(
            f"wrapper.apply.{name} does not fit the env: {error}. env.interface=aec or "
            "env.interface=parallel chooses what it gets."
        ) from None


def _required_game(env: Any, source: str) -> Any:
    from pettingzoo import AECEnv, ParallelEnv

    if not isinstance(env, AECEnv | ParallelEnv):
        raise ConfigError(
            f"{source} gave {env!r:.60}, which is neither PettingZoo's ParallelEnv nor its AECEnv."
        )
    return env
