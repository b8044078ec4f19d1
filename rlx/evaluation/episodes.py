"""Scoring a policy. Episode k always has the same seed, and each is played to its end."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol

import gymnasium as gym
import numpy as np
from annotated_types import Interval, Le

from rlx.device import torch_threads
from rlx.envs.action_masks import random_action
from rlx.envs.gym_values import reset, sampled_space, step
from rlx.envs.info import InfoKey, Tally, entries, entry, info_keys, never_given
from rlx.errors import DataError, RunError
from rlx.evaluation.video import filming
from rlx.ranges import Count, Fraction, Natural
from rlx.reproducibility.streams import derive_seed, seeded_globals
from rlx.util.arrays import as_number
from rlx.util.metric_names import info_metric
from rlx.util.progress import Progress, notice

Env = gym.Env[Any, Any]
RATES = {"wins": "win_rate", "draws": "draw_rate", "losses": "loss_rate"}


@dataclass(frozen=True)
class EvalSettings:
    every: Count | None
    episodes: Annotated[Natural, Le(10_000_000)]
    num_envs: Annotated[Count, Le(65_536)]
    max_steps: Count
    epsilon: Fraction
    video: bool
    info_keys: list[str]
    stochastic: bool = False
    variants: list[str] = field(default_factory=list)
    offline: bool = False
    offline_steps: Count = 10_000
    offline_gamma: Annotated[float, Interval(ge=0, lt=1)] | None = None

    def __post_init__(self) -> None:
        info_keys(self.info_keys)  # which refuses an unknown summary


class Acting(Protocol):
    def act_in_each(self, observations: Sequence[Any]) -> list[Any]: ...

    def reset(self) -> None: ...

    def sampling(self, seeds: Sequence[int]) -> "Acting":
        """It draws each episode's actions from a stream of that episode's seed."""


class RandomPolicy:
    def __init__(self, space: gym.Space[Any], seed: int) -> None:
        self._space = sampled_space(space, derive_seed(seed, "random player"))

    def act_in_each(self, observations: Sequence[Any]) -> list[Any]:
        return [self._space.sample() for _ in observations]

    def reset(self) -> None:
        pass

    def sampling(self, seeds: Sequence[int]) -> Acting:
        return self


class InfoLog:
    """What one episode has given for `eval.info_keys`."""

    def __init__(self, keys: Sequence[InfoKey]) -> None:
        self.latest: dict[str, Any] = {}  # of each entry
        # Every value of these paths, by the rest of the path, if one is a branch.
        self.kept: dict[str, dict[str, list[float]]] = {key.path: {} for key in keys}

    def add(self, reward: float, info: dict[str, Any]) -> None:
        self.latest.update(info)
        for path, leaves in self.kept.items():
            for rest, value in entries({"": entry({"reward": reward} | info, path)}):
                leaves.setdefault(".".join(rest), []).append(_number_or_nan(value))


class Episode:
    def __init__(
        self,
        env: Env,
        seed: int,
        max_steps: int,
        epsilon: float = 0.0,
        kept: Sequence[InfoKey] = (),
    ) -> None:
        self.env, self.seed, self.max_steps, self.epsilon = env, seed, max_steps, epsilon
        self.observation, _ = reset(env, seed)
        if epsilon:
            self._exploring = sampled_space(env.action_space, derive_seed(seed, "epsilon"))
        self.score, self.length = 0.0, 0
        self.over = self.cut_short = False
        self.info = InfoLog(kept)
        self.add_frame: Callable[[], None] = lambda: None

    def step(self, action: Any) -> None:
        if self.epsilon and self._exploring.np_random.random() < self.epsilon:
            action = random_action(self.env, self._exploring)
        self.observation, reward, terminated, truncated, info = step(self.env, action)
        self.score += reward
        self.length += 1
        if not math.isfinite(self.score):
            raise DataError(f"the reward of step {self.length} is {reward}")
        self.info.add(reward, info)
        self.add_frame()
        self.cut_short = self.length >= self.max_steps and not (terminated or truncated)
        self.over = bool(terminated or truncated or self.cut_short)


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
    episodes: list[Episode] = []
    limits = settings.max_steps, settings.epsilon, info_keys(settings.info_keys)
    with ExitStack() as stack:
        stack.enter_context(seeded_globals(seed, "evaluation"))
        stack.enter_context(torch_threads(1))
        envs = [stack.enter_context(make_env(video is not None))]
        try:
            while len(envs) < min(settings.num_envs, settings.episodes):
                envs.append(stack.enter_context(make_env(False)))
        except Exception as error:
            notice(
                f"Evaluation has only {len(envs)} of its envs: another gave {error!r}.", once=True
            )
        progress = (
            stack.enter_context(Progress(label, settings.episodes, "episodes")) if label else None
        )
        # In waves, so that an env whose episodes are short does not get to play more of them.
        while (first := len(episodes)) < settings.episodes:
            wave = [
                Episode(env, derive_seed(seed, f"evaluation {number}"), *limits)
                for number, env in zip(range(first, settings.episodes), envs, strict=False)
            ]
            player = agent.sampling([each.seed for each in wave]) if settings.stochastic else agent
            for played, finished in enumerate(_play(player, wave, None if first else video), 1):
                poll()
                if progress is not None:
                    # Long games that are played side by side all end late.
                    progress.note = f"at step {played:,}" if finished < len(wave) else ""
                    progress.update(first + finished)
            episodes += wave

    tell_of_cuts(sum(episode.cut_short for episode in episodes), settings)
    returns, lengths = [each.score for each in episodes], [each.length for each in episodes]
    return summary(returns, lengths, [episode.info for episode in episodes], settings)


def summary(
    returns: list[float], lengths: list[int], infos: Sequence[InfoLog], settings: EvalSettings
) -> dict[str, Any]:
    result = {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "returns": returns,
        "lengths": lengths,
    }
    return result | ({"info": _info_means(infos, settings.info_keys)} if settings.info_keys else {})


def tell_of_cuts(count: int, settings: EvalSettings) -> None:
    if count:
        notice(f"{count} evaluation episodes were cut off at eval.max_steps={settings.max_steps}.")


def eval_row(
    result: dict[str, Any], references: tuple[float, float] | None, prefix: str = "eval"
) -> dict[str, float]:
    """A result as scalars for `metrics.jsonl`."""
    row = {name: result[name] for name in ("return_mean", "return_std")}
    row |= {"length_mean": float(np.mean(result["lengths"]))}
    if references is not None:
        low, high = references
        row["normalized_score"] = 100 * (result["return_mean"] - low) / (high - low)
    row |= _rates(result)
    for agent, own in result.get("agents", {}).items():
        row[f"agents/{agent}/return_mean"] = own["return_mean"]
    for name, own in result.get("against", {}).items():
        scores = {"return_mean": own["return_mean"], **_rates(own)}
        row |= {f"against/{name}/{key}": value for key, value in scores.items()}
    info = {info_metric("eval", name): value for name, value in result.get("info", {}).items()}
    return {f"{prefix}/{name}": value for name, value in (info | row).items()}


def _rates(result: dict[str, Any]) -> dict[str, float]:
    games = sum(result.get(count, 0) for count in RATES)
    return {rate: result[count] / games for count, rate in RATES.items() if games}


def _play(agent: Acting, wave: Sequence[Episode], video: Path | None) -> Iterator[int]:
    """Plays the episodes side by side, yielding after each step how many have finished."""
    agent.reset()
    with ExitStack() as stack:
        if video is not None:
            wave[0].add_frame = stack.enter_context(filming(wave[0].env, video))
        try:
            while not all(episode.over for episode in wave):
                actions = agent.act_in_each([episode.observation for episode in wave])
                for episode, action in zip(wave, actions, strict=True):
                    if not episode.over:
                        episode.step(action)
                yield sum(episode.over for episode in wave)
        except DataError as error:
            raise RunError(f"In evaluation, the env gave bad data: {error}") from error


def _info_means(episodes: Sequence[InfoLog], keys: Sequence[str]) -> dict[str, float]:
    """Each key's summary of an episode, averaged. An episode without the key counts as zero."""
    means = {}
    for key in info_keys(keys):
        given = [episode.kept[key.path] for episode in episodes]
        if not any(given):
            seen = {".".join(path) for episode in episodes for path, _ in entries(episode.latest)}
            notice(never_given("eval.info_keys", key.path, seen))
        for rest in dict.fromkeys(rest for leaves in given for rest in leaves):
            series = [leaves.get(rest, [0.0]) for leaves in given]
            mean = float(np.mean([Tally.of(values).summary(key.summary) for values in series]))
            if math.isfinite(mean):
                means[key.name + rest] = mean
            else:
                notice(
                    f"eval.info_keys names {key.path}{rest}, which is not always a finite number."
                )
    return means


def _number_or_nan(value: Any) -> float:
    try:
        return as_number(value, "It")
    except DataError:
        return math.nan
