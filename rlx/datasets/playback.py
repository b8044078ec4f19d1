"""Playing stored episodes through the wrappers of the live env, so that the two cannot differ."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from traceback import walk_tb
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.datasets.minari.formats import JpegFrames
from rlx.datasets.minari.reader import Episode, StoredDataset
from rlx.errors import ConfigError
from rlx.spec import EnvSpec, Spec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.spaces import spec_of_env
from rlx.util.gym_values import pick, step

Wrap = Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]
NEEDS_A_SIMULATOR = (
    "A wrapper changes, adds or repeats actions, which a recording cannot follow. With a dataset, "
    "wrappers may change observations and rewards, and end episodes early."
)


class StandIn(gym.Env[Any, Any]):
    """An env that shows what one episode recorded."""

    def __init__(self, dataset: StoredDataset, number: int, episode: Episode | None) -> None:
        self.observation_space, self.action_space = dataset.observation_space, dataset.action_space
        self.dataset, self.number, self.time = dataset, number, 0
        self._episode = episode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        return self._observation(self.observation_space, ()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode, now = self._episode, self.time
        assert episode is not None
        if now >= len(episode.rewards) or not np.array_equal(action, episode.actions[()][now]):
            raise ConfigError(NEEDS_A_SIMULATOR)
        self.time += 1
        ends = bool(episode.terminated[now]), bool(episode.truncated[now])
        return self._observation(self.observation_space, ()), float(episode.rewards[now]), *ends, {}

    def _observation(self, space: gym.Space[Any], path: tree.Path) -> Any:
        if isinstance(space, gym.spaces.Dict):
            return {key: self._observation(part, (*path, key)) for key, part in space.items()}
        if isinstance(space, gym.spaces.Tuple):
            return tuple(self._observation(part, (*path, str(i))) for i, part in enumerate(space))
        assert self._episode is not None
        values = self._episode.observations[path]
        if not isinstance(values, JpegFrames):
            return values[self.time]
        with self.dataset.blamed(f"episode {self.number}"):
            return self.dataset.frame(values, self.time, "observation", path)


@contextmanager
def _without_a_simulator() -> Iterator[None]:
    try:
        yield
    except AttributeError as error:
        first: Any = error
        while isinstance(first.__context__, AttributeError):  # as get_wrapper_attr passes it on
            first = first.__context__
        if not isinstance(first.obj, StandIn):
            raise
        owners = [frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__)]
        names = [type(owner).__name__ for owner in owners if isinstance(owner, gym.Wrapper)] or [
            "A wrapper"
        ]
        raise ConfigError(
            f"{names[-1]} reads the env's `{first.name}`, which a dataset does not record. Put "
            "that wrapper into the env's own registration, and record the data from that env."
        ) from None


@_without_a_simulator()
def wrapped_spec(dataset: StoredDataset, wrap: Wrap) -> EnvSpec:
    env = wrap(StandIn(dataset, 0, None))
    if env.action_space != dataset.action_space:
        raise ConfigError(NEEDS_A_SIMULATOR)
    return spec_of_env(env)


@_without_a_simulator()
def played(
    dataset: StoredDataset, number: int, episode: Episode, wrap: Wrap, observation: Spec
) -> Episode:
    """The episode after the wrappers, with the leaves of `observation`, decoded."""
    paths = list(tensor_leaves(observation))
    stand_in = StandIn(dataset, number, episode)
    env = wrap(stand_in)
    if env is stand_in:
        with dataset.blamed(f"episode {number}"):
            seen = {p: dataset.decoded(episode.observations[p], "observation", p) for p in paths}
        return replace(episode, observations={**seen})

    frames: dict[tree.Path, list[Any]] = {path: [] for path in paths}

    def keep(shown: Any) -> None:
        for path in paths:
            frames[path].append(np.array(pick(shown, path)))

    keep(env.reset(seed=number)[0])
    outcomes = []
    for action in episode.actions[()]:
        shown, reward, terminated, truncated, _ = step(env, action)
        keep(shown)
        outcomes.append((reward, terminated, truncated))
        if stand_in.time != len(outcomes):
            raise ConfigError(NEEDS_A_SIMULATOR)
        if terminated or truncated:
            break
    rewards, terminations, truncations = map(np.array, zip(*outcomes, strict=True))
    truncations[-1] |= not terminations[-1]
    actions: tree.Leaves = {(): episode.actions[()][: len(rewards)]}
    stacked = {path: np.array(rows) for path, rows in frames.items()}
    return Episode({**stacked}, actions, rewards, terminations, truncations)
