"""Gymnasium-Robotics' goal interface, called on many rows at once."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.envs.gym_values import Path, layers
from rlx.envs.tasks.set_attributes import SET, SetAttributes
from rlx.errors import ConfigError
from rlx.util.arrays import as_number

Array = NDArray[Any]
Info = dict[Path, Array]
Function = Callable[[Array, Array, Info], Array]
KEY = "batch=hindsight"
ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class Example(NamedTuple):
    """Steps that the env has taken, a row each."""

    achieved: Array
    desired: Array
    info: Info
    reward: Array
    terminated: Array


class GoalFunction:
    """Many envs' functions take only one row, and some then give a wrong result without an error.

    So whole batches go in only if that gave, on `example`, what single rows did.
    """

    def __init__(self, function: Callable[..., Any], example: Example) -> None:
        self._function, self._takes_batches = function, False
        # With its own achievements as goals too, so that both outcomes of a sparse reward occur.
        trials = [example[:3], (example.achieved, example.achieved[::-1], example.info)]
        trials.append((example.achieved, example.achieved, example.info))
        one_by_one = [self(*rows) for rows in trials]
        self._takes_batches = True
        try:
            self._takes_batches = all(
                np.shape(found := self(*rows)) == expected.shape and np.allclose(found, expected)
                for rows, expected in zip(trials, one_by_one, strict=True)
            )
        except Exception:
            self._takes_batches = False

    def __call__(self, achieved: Array, desired: Array, info: Info) -> Array:
        rows = range(len(achieved))
        infos = [_info_at(info, row) for row in rows] if info else [{} for _ in rows]
        if self._takes_batches and len(rows) > 1:
            return np.asarray(self._function(achieved, desired, np.fromiter(infos, object)), float)
        results = list(map(self._function, achieved, desired, infos))
        if not {bool, float, np.bool_, np.float64}.issuperset(map(type, results)):
            results = [as_number(result, self._function.__name__) for result in results]
        return np.array(results, float)


class AsEachEpisodeHadIt:
    """Calls a function with the values that `env.set` gave the env in each row's own episode."""

    def __init__(self, function: Function, setter: SetAttributes, paths: list[str]) -> None:
        self._function, self._setter, self._paths = function, setter, paths

    def __call__(self, achieved: Array, desired: Array, info: Info) -> Array:
        values = np.stack([info[SET, path] for path in self._paths], 1)
        results = np.empty(len(values))
        for own in np.unique(values, axis=0):
            self._setter.put(dict(zip(self._paths, own.tolist(), strict=True)))
            rows = (values == own).all(1)
            given = {path: leaf[rows] for path, leaf in info.items()}
            results[rows] = self._function(achieved[rows], desired[rows], given)
        return results


class GoalEnv:
    """`env` may have been closed: only its two functions are used.

    Each step must keep the `info_keys`: the values of `env.set` that those functions depend on.
    `is_changed` says that wrappers changed the example's goals or rewards.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        example: Example,
        info_keys: Sequence[str],
        is_changed: bool,
        pays_more: bool,
    ) -> None:
        self.pays_more = pays_more
        self.reward: Function
        self._terminated: Function | None = None
        if not env.has_wrapper_attr("compute_reward"):
            raise ConfigError(
                f"{KEY} needs the env's compute_reward(achieved_goal, desired_goal, info). "
                "Add it, or use batch=transitions."
            )
        try:
            self.reward = GoalFunction(env.get_wrapper_attr("compute_reward"), example)
            if env.has_wrapper_attr("compute_terminated"):
                self._terminated = _offered(env.get_wrapper_attr("compute_terminated"), example)
        except KeyError as error:
            keys = ",".join([*info_keys, str(error.args[0])])
            raise ConfigError(
                f"For {KEY}, the env's functions read info[{error}]. Add env.info_keys=[{keys}]."
            ) from None
        self.info_keys: list[str] = []
        for setter in (layer for layer in layers(env) if isinstance(layer, SetAttributes)):
            self._follow(setter, example)
        self._require_rewards_kept(env, example, is_changed)
        if (self.terminated(*example[:3]) & ~example.terminated).any():
            raise ConfigError(
                f"{KEY} takes ends from compute_terminated, which is true for a step that did not "
                "terminate. A wrapper that changes ends needs a compute_terminated of its own."
            )

    def _follow(self, setter: SetAttributes, example: Example) -> None:
        functions = list(filter(None, (self.reward, self._terminated)))

        def results() -> list[Array]:
            goals = example.desired, example.achieved
            return [each(example.achieved, x, example.info) for each in functions for x in goals]

        varying = setter.paths_behind(results)
        if odd := [path for path in varying if (SET, path) not in example.info]:
            raise ConfigError(
                f"For {KEY}, the env's functions depend on env.set.{odd[0]}, which changes between "
                "episodes and is not one number. Have them read it from info, and list it in "
                "env.info_keys."
            )
        if varying:
            self.info_keys = [f"{SET}.{path}" for path in varying]
            self.reward, *rest = (AsEachEpisodeHadIt(f, setter, varying) for f in functions)
            self._terminated = next(iter(rest), None)

    def _require_rewards_kept(
        self, env: gym.Env[Any, Any], example: Example, is_changed: bool
    ) -> None:
        """A sparse reward that a wrapper scales may not have shown in `example`."""
        outer = takewhile(lambda layer: not hasattr(layer, "compute_reward"), layers(env))
        changing = [type(x).__name__ for x in outer if isinstance(x, gym.RewardWrapper)]
        is_explained = np.allclose(self.reward(*example[:3]), example.reward, 1e-3, 1e-4)
        if changing or (is_changed and not is_explained):
            raise ConfigError(
                f"{KEY} takes rewards from compute_reward, but {next(iter(changing), 'a wrapper')} "
                "changes rewards or goals. Give that wrapper a compute_reward of its own."
            )

    def terminated(self, achieved: Array, desired: Array, info: Info) -> Array:
        if self._terminated is None:
            return np.zeros(len(achieved), bool)
        return self._terminated(achieved, desired, info).astype(bool)


def _offered(function: Callable[..., Any], example: Example) -> GoalFunction | None:
    try:
        return GoalFunction(function, example)
    except NotImplementedError:  # as in Gymnasium-Robotics' base class
        return None


def _info_at(info: Info, row: int) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (*parents, last), values in info.items():
        level = nested
        for key in parents:
            level = level.setdefault(key, {})
        level[last] = values[row]
    return nested
