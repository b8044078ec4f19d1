"""Saying when the time limit that a user set is not the one in force."""

from collections.abc import Iterator
from typing import Any, SupportsFloat

import gymnasium as gym

from rlx.envs.maker import EnvMaker, is_atari
from rlx.envs.wrappers import Wrappers
from rlx.util.progress import notice

KEY = "env.kwargs.max_episode_steps"
Limits = dict[str, int]
"""In steps, by what sets each."""


def asked_limits(maker: EnvMaker, wrappers: Wrappers) -> Limits:
    given = {KEY: maker.kwargs.get("max_episode_steps")} | {
        f"wrapper.apply.{name}.max_episode_steps": wrap.keywords.get("max_episode_steps")
        for name, wrap in wrappers.steps.items()
        if getattr(wrap, "func", None) is gym.wrappers.TimeLimit and hasattr(wrap, "keywords")
    }
    return {key: int(n) for key, n in given.items() if isinstance(n, int | float) and 0 < n < 1e300}


def overruled_limits(maker: EnvMaker, wrappers: Wrappers, eval_max_steps: int) -> Iterator[str]:
    asked, built_in = asked_limits(maker, wrappers), dict(_built_in_limits(maker))
    limits = asked | built_in
    for key, steps in asked.items():
        if (least := min(limits, key=limits.__getitem__)) != key and limits[least] < steps:
            yield f"{key}={steps} is overruled by {least}: episodes end at step {limits[least]}."
    if asked and eval_max_steps < min(limits.values()):
        key = min(asked, key=asked.__getitem__)
        yield f"In evaluation, {key}={asked[key]} is overruled by eval.max_steps={eval_max_steps}."
    registered = maker.registration.max_episode_steps
    if maker.kwargs.get("max_episode_steps", 0) is None and registered:
        yield f"{KEY}=null leaves the registered limit of {registered} steps. For none, write -1."


def _built_in_limits(maker: EnvMaker) -> Iterator[tuple[str, int]]:
    registration, kwargs = maker.registration, maker.registration.kwargs | maker.kwargs
    if registration.max_episode_steps and maker.kwargs.get("max_episode_steps") is None:
        steps = -(-registration.max_episode_steps // maker.frames_a_step)
        yield f"the limit that {registration.id} is registered with ({KEY} changes it)", steps
    frames, skip = kwargs.get("max_num_frames_per_episode"), kwargs.get("frameskip", 4)
    if is_atari(registration) and frames and isinstance(skip, int):
        steps = -(-int(frames) // (skip * maker.frames_a_step))
        yield f"env.kwargs.max_num_frames_per_episode={frames}", steps


def with_limit_watched(
    env: gym.Env[Any, Any], maker: EnvMaker, wrappers: Wrappers
) -> gym.Env[Any, Any]:
    asked = asked_limits(maker, wrappers)
    if not asked:
        return env
    key = min(asked, key=asked.__getitem__)
    known = dict(_built_in_limits(maker)).values()
    return env if any(n < asked[key] for n in known) else LimitWatch(env, key, asked[key])


class LimitWatch(gym.Wrapper[Any, Any, Any, Any]):
    """A limit within the env's own code, or a wrapper's frame skip, shows only in play."""

    def __init__(self, env: gym.Env[Any, Any], key: str, limit: int) -> None:
        super().__init__(env)
        self._key, self._limit, self._steps = key, limit, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = _, _, _, truncated, _ = self.env.step(action)
        self._steps += 1
        if truncated and self._steps < self._limit:
            notice(
                f"{self._key}={self._limit} is overruled: an episode was truncated earlier. Either "
                f"{type(self.unwrapped).__name__} has a limit of its own, which env.kwargs may "
                "set, or a wrapper takes several steps as one.",
                once=True,
            )
        return result
