"""The `env` group."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, Literal

import gymnasium as gym
from annotated_types import Interval

from rlx.envs.atari import Console
from rlx.envs.maker import EnvMaker, is_atari, nearest_id, registered
from rlx.errors import ConfigError
from rlx.ranges import Count, Fraction, Natural
from rlx.util.progress import notice

Vector = Literal["sync", "async"]
LayoutSeed = Annotated[int, Interval(ge=0, lt=2**63)] | Literal["seed"] | None
NAME_AN_ENV = "To evaluate, name one with env=gym env.id=..., or register it through imports=[...]."


class EnvOption(ABC):
    """What a run asks of the `env` group. `chosen` holds what its `auto` keys came to."""

    def __init__(self) -> None:
        self.num_envs: int = 1
        self.vector: Vector = "sync"
        self.clip_rewards = self.life_loss = False
        self.chosen: dict[str, Any] = {}

    @abstractmethod
    def maker(self, seed: int) -> EnvMaker | None:
        """`seed` is the one that the run trained with."""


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
        layout_seed: LayoutSeed = "seed",
    ) -> None:
        super().__init__()
        self.id, self.kwargs, self.num_envs, self.vector = id, kwargs, num_envs, vector
        self.layout_seed = layout_seed

    def maker(self, seed: int) -> EnvMaker | None:
        return self._maker(seed, Console())

    def _maker(self, seed: int, console: Console) -> EnvMaker:
        registration, (module, colon, _) = registered(self.id), self.id.rpartition(":")
        self.chosen["id"] = module + colon + registration.id  # with its version, if none was given
        layout_seed = seed if self.layout_seed == "seed" else self.layout_seed
        return EnvMaker(registration, self.kwargs, console, layout_seed)


class Atari(Gym):
    """The protocol of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""

    def __init__(
        self,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count = 1,
        vector: Vector = "sync",
        frame_skip: Count = 4,
        sticky_actions: Fraction = 0.25,
        noop_max: Natural = 30,
        fire_reset: bool = False,
        life_loss: bool = True,
        clip_rewards: bool = True,
    ) -> None:
        for kwarg, key in {
            "frameskip": "frame_skip",
            "repeat_action_probability": "sticky_actions",
        }.items():
            if kwarg in kwargs:
                raise ConfigError(f"With env=atari, set env.{key} instead of env.kwargs.{kwarg}.")
        single_frames = {"frameskip": 1, "repeat_action_probability": sticky_actions}
        super().__init__(id, kwargs | single_frames, num_envs, vector)
        self.console = Console(frame_skip, noop_max, fire_reset)
        self.life_loss, self.clip_rewards = life_loss, clip_rewards

    def maker(self, seed: int) -> EnvMaker:
        maker = self._maker(seed, self.console)
        if not is_atari(maker.registration):
            raise ConfigError(f"env=atari needs an ALE game, not env.id={self.id}. Use env=gym.")
        return maker


class FromDataset(Gym):
    """The env that the dataset names, if it is registered already: metadata never runs code."""

    def __init__(
        self,
        id: str | None,
        kwargs: dict[str, Any],
        num_envs: Count = 1,
        vector: Vector = "sync",
        layout_seed: LayoutSeed | Literal["auto"] = "auto",
        pooled_frames: Count | Literal["auto"] = "auto",
        noop_max: Natural = 30,
        fire_reset: bool = False,
        clip_rewards: bool = False,
    ) -> None:
        self._adopts_layout = layout_seed == "auto"
        super().__init__(
            id or "", kwargs, num_envs, vector, "seed" if layout_seed == "auto" else layout_seed
        )
        self.pooled_frames, self.noop_max, self.fire_reset = pooled_frames, noop_max, fire_reset
        self.clip_rewards = clip_rewards
        self.guessed = id == "auto"
        self.optional = self.guessed and not kwargs  # nobody asked for this very env

    def adopt(self, recorded: dict[str, Any] | None) -> None:
        """Fills in what is `auto` from the dataset's record of its env."""
        if recorded is not None and self.id in ("auto", recorded["id"]):
            self.kwargs = recorded["kwargs"] | self.kwargs
            if self.pooled_frames == "auto":
                self.pooled_frames = recorded["pooled_frames"]
            if self._adopts_layout:
                self.layout_seed = recorded.get("layout_seed", "seed")
            if recorded["wrappers"]:
                names = ", ".join(recorded["wrappers"])
                notice(f"The recording used wrappers that evaluation lacks: {names}.")
        if self.pooled_frames == "auto":
            self.pooled_frames = 1
        if self.guessed:
            self.id = recorded["id"] if recorded else ""
        self.chosen = {"id": self.id or None, "kwargs": self.kwargs}
        self.chosen |= {"pooled_frames": self.pooled_frames, "layout_seed": self.layout_seed}
        if self.guessed and recorded is None:
            self.give_up("The dataset names no env")
        elif self.guessed and (":" in self.id or self.id not in gym.registry):
            self.give_up(f"The dataset's env, {self.id!r}, is not registered", nearest_id(self.id))

    def give_up(self, reason: str, hint: str = "") -> None:
        hint = "" if hint.startswith("Choose") else hint
        notice(f"{reason.rstrip('.')}, so evaluation is skipped. {f'{hint} {NAME_AN_ENV}'.strip()}")
        self.id = ""
        self.chosen |= {"id": None, "kwargs": {}}

    def maker(self, seed: int) -> EnvMaker | None:
        if not self.id:
            return None
        if self.pooled_frames == "auto":
            raise ConfigError("env=dataset is chosen at the start of a run. Use env=gym env.id=...")
        return self._maker(seed, Console(self.pooled_frames, self.noop_max, self.fire_reset))
