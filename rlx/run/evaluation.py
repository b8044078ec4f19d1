"""Scoring a policy. Episode k always has the same seed, and each is played to its end."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from rlx.device import torch_threads
from rlx.errors import DataError, RunError, nearest
from rlx.progress import Progress, notice
from rlx.reproducibility.streams import derive_seed, seeded_globals
from rlx.run.parts import EvalSettings
from rlx.run.video import filming
from rlx.values import as_reward

Env = gym.Env[Any, Any]


class Acting(Protocol):
    def __call__(self, observation: Any) -> Any: ...

    def reset(self) -> None: ...


class RandomPlayer:
    def __init__(self, space: gym.Space[Any], seed: int) -> None:
        self._space = space
        space.seed(derive_seed(seed, "random player"))

    def __call__(self, observation: Any) -> Any:
        return self._space.sample()

    def reset(self) -> None:
        pass


@dataclass
class Played:
    score: float = 0.0
    length: int = 0
    cut_short: bool = False
    info: dict[str, Any] = field(default_factory=dict)  # the latest value of each key


def evaluate(
    agent: Acting,
    make_env: Callable[[bool], Env],
    settings: EvalSettings,
    seed: int,
    *,
    label: str | None = None,
    video: Path | None = None,
    poll: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The `eval` object of `result.json`. `poll` is called at every step, and may raise."""
    episodes = []
    with ExitStack() as stack:
        stack.enter_context(seeded_globals(seed, "evaluation"))
        stack.enter_context(torch_threads(1))
        env = stack.enter_context(make_env(video is not None))
        progress = label and stack.enter_context(Progress(label, settings.episodes, "episodes"))
        for number in range(settings.episodes):
            start, film = derive_seed(seed, f"evaluation {number}"), None if number else video
            try:
                episodes.append(_play(agent, env, start, settings.max_steps, film, poll))
            except DataError as error:
                raise RunError(
                    f"In evaluation episode {number}, the env gave bad data: {error}"
                ) from error
            if progress:
                progress.update(number + 1)

    if cut := sum(episode.cut_short for episode in episodes):
        notice(f"{cut} evaluation episodes were cut off at eval.max_steps={settings.max_steps}.")
    returns = [episode.score for episode in episodes]
    result = {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "returns": returns,
        "lengths": [episode.length for episode in episodes],
    }
    return result | (
        {"info": _info_means(episodes, settings.info_keys)} if settings.info_keys else {}
    )


def eval_row(result: dict[str, Any]) -> dict[str, float]:
    """A result as scalars for `metrics.jsonl`."""
    row = {name: result[name] for name in ("return_mean", "return_std")}
    row |= {"length_mean": float(np.mean(result["lengths"]))}
    return {f"eval/{name}": value for name, value in (result.get("info", {}) | row).items()}


def _play(
    agent: Acting, env: Env, seed: int, max_steps: int, video: Path | None, poll: Callable[[], None]
) -> Played:
    played = Played()
    observation, _ = env.reset(seed=seed)
    agent.reset()
    with ExitStack() as stack:
        add_frame = stack.enter_context(filming(env, video)) if video else None
        while played.length < max_steps:
            poll()
            observation, reward, terminated, truncated, info = env.step(agent(observation))
            played.score += as_reward(reward)
            played.length += 1
            played.info.update(info)
            if not np.isfinite(played.score):
                raise DataError(f"the reward of step {played.length} is {reward}")
            if add_frame:
                add_frame()
            if terminated or truncated:
                return played
    played.cut_short = True
    return played


def _info_means(episodes: Sequence[Played], keys: Sequence[str]) -> dict[str, float]:
    """Each key's last value in an episode, averaged. An episode without the key counts as zero."""
    means, seen = {}, {str(key) for episode in episodes for key in episode.info}
    for key in keys:
        if key not in seen:
            notice(f"eval.info_keys names {key}, which the env never gave. {nearest(key, seen)}")
            continue
        try:
            means[key] = float(np.mean([as_reward(e.info.get(key, 0)) for e in episodes]))
        except DataError:
            notice(f"eval.info_keys names {key}, which is not a number.")
    return means
