"""Playing stored episodes through the wrappers of the live env, so that the two cannot differ."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from traceback import walk_tb
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.datasets.minari.reader import Episode, JpegFrames, StoredDataset
from rlx.envs.action_masks import LEAF, METHOD, ForbiddenAction, MaskError
from rlx.envs.gym_values import assembled, pick, step
from rlx.errors import ConfigError, DataError
from rlx.spec import EnvSpec, Spec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.spaces import spec_of_env

Wrap = Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]
NEEDS_A_SIMULATOR = (
    "A wrapper changes, adds or repeats actions, which a recording cannot follow. With a dataset, "
    "wrappers may change observations and rewards, and end episodes early."
)


class StandIn(gym.Env[Any, Any]):
    """An env that shows what one episode recorded."""

    is_recording = True

    def __init__(self, dataset: StoredDataset, number: int, episode: Episode | None) -> None:
        self.observation_space, self.action_space = dataset.observation_space, dataset.action_space
        self.dataset, self.number, self.time = dataset, number, 0
        self._episode = episode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        assert self._episode is not None
        return self._observation(), self._with(self._episode.episode_info, 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode, now = self._episode, self.time
        assert episode is not None
        if now >= len(episode.rewards) or not all(
            np.array_equal(pick(action, path), leaf[now]) for path, leaf in episode.actions.items()
        ):
            raise ConfigError(NEEDS_A_SIMULATOR)
        self.time += 1
        ends = bool(episode.terminated[now]), bool(episode.truncated[now])
        return (
            self._observation(),
            float(episode.rewards[now]),
            *ends,
            self._with(episode.info, now),
        )

    def action_masks(self) -> Any:
        if LEAF not in self._info:
            raise MaskError(
                f"spec.action_mask={METHOD} needs infos[{LEAF!r}] for every observation, the first "
                "one too. `rlx collect` records that from a run with this mask."
            )
        return self._info[LEAF]

    def _with(self, infos: dict[str, Any], row: int) -> dict[str, Any]:
        self._info = _row_of(infos, row)
        return self._info

    def _observation(self) -> Any:
        return assembled(self.observation_space, self._leaf)

    def _leaf(self, path: tree.Path, _: gym.Space[Any]) -> Any:
        assert self._episode is not None
        values = self._episode.observations[path]
        if not isinstance(values, JpegFrames):
            return values[self.time]
        with self.dataset.blamed(f"episode {self.number}"):
            return values[self.time]


def _row_of(infos: dict[str, Any], row: int) -> dict[str, Any]:
    return {key: _row_of(x, row) if isinstance(x, dict) else x[row] for key, x in infos.items()}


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
            seen = {path: np.asarray(episode.observations[path]) for path in paths}
        return replace(episode, observations={**seen})

    frames: dict[tree.Path, list[Any]] = {path: [] for path in paths}

    def keep(shown: Any) -> None:
        for path in paths:
            frames[path].append(np.array(pick(shown, path)))

    def next_action(path: tree.Path, _: Any) -> Any:
        return episode.actions[path][stand_in.time]

    outcomes: list[tuple[float, bool, bool]] = []
    try:
        keep(env.reset(seed=number)[0])
        while len(outcomes) < len(episode.rewards) and not (outcomes and any(outcomes[-1][1:])):
            shown, reward, terminated, truncated, _ = step(
                env, assembled(dataset.action_space, next_action)
            )
            keep(shown)
            outcomes.append((reward, terminated, truncated))
            if stand_in.time != len(outcomes):
                raise ConfigError(NEEDS_A_SIMULATOR)
    except (MaskError, ForbiddenAction) as error:
        place = f"episode {number}, step {stand_in.time}"
        raise DataError(f"In the dataset {dataset.name}, {place}: {error}") from None
    rewards, terminations, truncations = map(np.array, zip(*outcomes, strict=True))
    truncations[-1] |= not terminations[-1]
    actions: tree.Leaves = {path: leaf[: len(rewards)] for path, leaf in episode.actions.items()}
    stacked = {path: np.array(rows) for path, rows in frames.items()}
    return Episode({**stacked}, actions, rewards, terminations, truncations)
