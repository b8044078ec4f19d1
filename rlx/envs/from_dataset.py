"""`env=dataset`: the env as a dataset's episodes were recorded in it."""

from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym

from rlx.envs.atari import Console, NoopUnit
from rlx.envs.maker import EnvMaker, other_versions
from rlx.envs.options import Gym, LayoutSeed, Vector, Workers
from rlx.envs.tasks.assignments import assignments
from rlx.errors import ConfigError
from rlx.ranges import Count, Natural, Positive
from rlx.util.config_keys import differing, flat, within
from rlx.util.progress import notice

NAME_AN_ENV = "To evaluate, name one with env=gym env.id=..., or register it through imports=[...]."
PLAIN_CONSOLE = {"pooled_frames": 1, "fire_reset": False}

Recording = dict[str, Any]


class FromDataset(Gym):
    """The env that the dataset names, if it is registered already: metadata never runs code."""

    def __init__(
        self,
        id: str | None,
        kwargs: dict[str, Any],
        num_envs: Count = 1,
        vector: Vector = "sync",
        workers: Workers = "auto",
        timeout: Positive | None = 60,
        layout_seed: LayoutSeed = "auto",
        pooled_frames: Count | Literal["auto"] = "auto",
        noop_max: Natural = 30,
        noop_unit: NoopUnit = "step",
        fire_reset: bool | Literal["auto"] = "auto",
        clip_rewards: bool = False,
        info_keys: Sequence[str] = (),
        set: dict[str, Any] | None = None,
    ) -> None:
        if vector == "native":
            raise ConfigError("env=dataset makes single envs. For env.vector=native, use env=gym.")
        shared = num_envs, vector, workers, timeout, layout_seed, info_keys, set
        super().__init__(id or "", kwargs, *shared)
        self._console: dict[str, Any] = {
            "pooled_frames": pooled_frames,
            "noop_max": noop_max,
            "noop_unit": noop_unit,
            "fire_reset": fire_reset,
        }
        self.clip_rewards, self._set = clip_rewards, set or {}
        self.guessed = id == "auto"
        self.optional = self.guessed and not (kwargs or set)  # nobody asked for this very env

    def adopt(self, recordings: Sequence[Recording]) -> None:
        """Fills in what is `auto` from the datasets' records of their env, which have one id."""
        if self.guessed:
            self.id = recordings[0]["id"] if recordings else ""
        own = [recording for recording in recordings if recording["id"] == self.id]
        doubt = self._doubt(own) if own else None
        if own:
            self.kwargs = own[0]["kwargs"] | self.kwargs
            recorded = {p: x for p, x in own[0]["set"].items() if p not in self.assignments}
            self.assignments = assignments(recorded, "env.set") | self.assignments
            self.chosen["set"] = recorded | self._set
        for key, value in PLAIN_CONSOLE.items():
            if self._console[key] == "auto":
                self._console[key] = own[0][key] if own else value
        self.chosen |= {"id": self.id or None, "kwargs": self.kwargs, **self._console}

        if not self.guessed:
            if doubt:
                notice(f"{doubt[0]}. As asked, {self.id} is used all the same.")
        elif not own:
            self.give_up("The dataset names no env")
        elif ":" in self.id or self.id not in gym.registry:
            reason = f"The dataset's env, {self.id!r}, is not registered"
            self.give_up(reason, f"{other_versions(self.id)} {NAME_AN_ENV}")
        elif doubt := doubt or self._lacking_wrappers(own):
            self.give_up(*doubt)

    def give_up(self, reason: str, mend: str = NAME_AN_ENV) -> None:
        notice(f"{reason.rstrip('.')}, so evaluation is skipped. {mend.strip()}")
        self.id = ""
        self.chosen |= {"id": None, "kwargs": {}, "set": {}}

    def maker(self, seed: int) -> EnvMaker | None:
        if not self.id:
            return None
        if "auto" in self._console.values():
            raise ConfigError("env=dataset is chosen at the start of a run. Use env=gym env.id=...")
        return self._maker(seed, Console(**self._console))

    def _doubt(self, recordings: Sequence[Recording]) -> tuple[str, str] | None:
        """Why the records, with the run's own keys, do not settle the env, and the mend."""
        given = [
            *(f"kwargs.{key}" for key in self.kwargs),
            *(f"set.{path}" for path in self.assignments),
        ]
        given += [key for key, value in self._console.items() if value != "auto"]

        def unsettled(keys: Sequence[str]) -> list[str]:
            return [f"env.{key}" for key in dict.fromkeys(keys) if not within(key, *given)]

        if keys := unsettled([key for each in recordings for key in each["withheld"]]):
            mend = " ".join(f"{key}=VALUE" for key in keys)
            return f"The dataset lacks the value of {', '.join(keys)}", f"To evaluate, add {mend}"
        settings = [_setting(recording) for recording in recordings]
        if keys := unsettled(differing(settings)):
            mend = " ".join(f"{key}=VALUE" for key in keys)
            return f"The datasets' envs differ in {', '.join(keys)}", f"To evaluate, add {mend}"
        return None

    def _lacking_wrappers(self, recordings: Sequence[Recording]) -> tuple[str, str] | None:
        if not (names := {name for each in recordings for name in each["wrappers"]}):
            return None
        try:
            with EnvMaker(gym.registry[self.id], self.kwargs)() as env:
                own = env.spec.additional_wrappers if env.spec else ()
        except Exception:
            return None  # making it for the run gives the reason
        if not (lacking := sorted(names - {wrapper.name for wrapper in own})):
            return None
        return (
            f"The recording had wrappers that {self.id} lacks ({', '.join(lacking)})",
            f"If they change no observation, action or reward, add env.id={self.id}. Otherwise "
            "register an env that has them, and name it with env=gym env.id=module:Name-v0.",
        )


def _setting(recording: Recording) -> dict[str, str]:
    """What changes the task. A start's phase does not: the first dataset's stands for all."""
    return flat({key: recording[key] for key in ("kwargs", "set", "pooled_frames", "fire_reset")})
