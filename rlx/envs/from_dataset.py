"""`env=dataset`: the env as a dataset's episodes were recorded in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlx.envs.atari import Console, NoopUnit
from rlx.envs.maker import EnvMaker, other_versions
from rlx.envs.options import Frames, Gym, IdleFrames, Side
from rlx.errors import ConfigError
from rlx.util.config_keys import differing, flat, within
from rlx.util.progress import notice

NAME_AN_ENV = "To evaluate, name one with env=gym env.id=..., or register it through imports=[...]."
AS_RECORDED = ("pooled_frames", "fire_reset", "action_repeat", "pixels", "keep_state")

Recording = dict[str, Any]
NO_RECORDING: Recording = {"kwargs": {}, "set": {}, "pooled_frames": 1, "fire_reset": False}
NO_RECORDING |= {"action_repeat": 1, "pixels": None, "keep_state": False}


@dataclass(frozen=True)
class FromDataset(Gym):
    """The env that the dataset names, if it is registered already: metadata never runs code."""

    needs_dataset = True
    id: str | None  # type: ignore[assignment]
    pooled_frames: Frames | Literal["auto"] = "auto"
    noop_max: IdleFrames = 30
    noop_unit: NoopUnit = "step"
    fire_reset: bool | Literal["auto"] = "auto"
    clip_rewards: bool = False
    action_repeat: Frames | Literal["auto"] = "auto"  # type: ignore[assignment]
    pixels: Side | Literal["auto"] | None = "auto"  # type: ignore[assignment]
    keep_state: bool | Literal["auto"] = "auto"  # type: ignore[assignment]

    @property
    def is_optional(self) -> bool:
        return self.id == "auto" and not (self.kwargs or self.set)

    def settled(self, layout_seed: int | None, recordings: Sequence[Recording]) -> Self:
        if self.vector == "native":
            raise ConfigError("env=dataset makes single envs. For env.vector=native, use env=gym.")
        id = next((each["id"] for each in recordings), None) if self.id == "auto" else self.id
        own = [recording for recording in recordings if recording["id"] == id]
        first = own[0] if own else NO_RECORDING
        recorded = {path: x for path, x in first["set"].items() if path not in self.assignments}
        keys = {key: first[key] for key in AS_RECORDED if vars(self)[key] == "auto"}
        keys |= {"kwargs": first["kwargs"] | self.kwargs, "set": recorded | (self.set or {})}
        env, doubt = replace(self, id=id, **keys), self._doubt(own)

        if self.id != "auto":
            if doubt:
                notice(f"{doubt[0]}. As asked, {id} is used all the same.")
        elif id is None:
            env = env.without("The dataset names no env")
        elif ":" in id or id not in gym.registry:
            reason = f"The dataset's env, {id!r}, is not registered"
            env = env.without(reason, f"{other_versions(id)} {NAME_AN_ENV}")
        elif doubt := doubt or _lacking_wrappers(id, env.kwargs, own):
            env = env.without(*doubt)
        return Gym.settled(env, layout_seed, recordings)

    def without(self, reason: str, mend: str = NAME_AN_ENV) -> Self:
        notice(f"{reason.rstrip('.')}, so evaluation is skipped. {mend.strip()}")
        return replace(self, id=None, kwargs={}, set={})

    def _arguments(self, registration: EnvSpec) -> tuple[dict[str, Any], Console]:
        if self.pooled_frames == "auto" or self.fire_reset == "auto":
            raise ConfigError("env=dataset is chosen at the start of a run. Use env=gym env.id=...")
        return self.kwargs, Console(
            self.pooled_frames, self.noop_max, self.fire_reset, self.noop_unit
        )

    def _doubt(self, recordings: Sequence[Recording]) -> tuple[str, str] | None:
        """Why the records, with the run's own keys, do not settle the env, and the mend."""
        given = [
            *(f"kwargs.{key}" for key in self.kwargs),
            *(f"set.{path}" for path in self.assignments),
        ]
        given += [key for key in AS_RECORDED if vars(self)[key] != "auto"]
        settings = [flat({key: each[key] for key in NO_RECORDING}) for each in recordings]
        for reason, keys in {
            "The dataset lacks the value of": [k for each in recordings for k in each["withheld"]],
            "The datasets' envs differ in": differing(settings),
        }.items():
            if open_keys := [
                f"env.{key}" for key in dict.fromkeys(keys) if not within(key, *given)
            ]:
                mend = " ".join(f"{key}=VALUE" for key in open_keys)
                return f"{reason} {', '.join(open_keys)}", f"To evaluate, add {mend}"
        return None


def _lacking_wrappers(
    id: str, kwargs: dict[str, Any], recordings: Sequence[Recording]
) -> tuple[str, str] | None:
    if not (names := {name for each in recordings for name in each["wrappers"]}):
        return None
    try:
        with EnvMaker(gym.registry[id], kwargs)() as env:
            own = env.spec.additional_wrappers if env.spec else ()
    except Exception:
        return None  # making it for the run gives the reason
    if not (lacking := sorted(names - {wrapper.name for wrapper in own})):
        return None
    return (
        f"The recording had wrappers that {id} lacks ({', '.join(lacking)})",
        f"If they change nothing, or are in wrapper.apply too, add env.id={id}. Otherwise register "
        "an env that has them, and name it with env=gym env.id=module:Name-v0.",
    )
