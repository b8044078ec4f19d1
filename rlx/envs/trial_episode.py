"""Playing at random before training, to see what the env's info and goals are like."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs.factory import EnvFactory
from rlx.envs.goals import ACHIEVED, DESIRED, KEY, Example, GoalEnv
from rlx.envs.info import KeptInfo, entries, never_given
from rlx.envs.masks import random_steps
from rlx.envs.tasks.set_attributes import SET
from rlx.errors import ConfigError
from rlx.spec import Spec
from rlx.spec.env_spec import tensor_leaves
from rlx.util.progress import notice

INFO_STEPS, GOAL_STEPS = 1000, 32
SEED = 0  # so that all jobs of a sweep come to the same result


def info_examples(make_env: EnvFactory) -> dict[Any, Any]:
    examples: dict[Any, Any] = {}
    with make_env() as env:
        for *_, terminated, truncated, info in islice(random_steps(env, SEED), INFO_STEPS):
            examples = dict(entries(info)) | examples
            if terminated or truncated:
                break
    return examples


def kept_info(
    examples: dict[Any, Any], keys: Sequence[str], required: Mapping[str, str]
) -> KeptInfo:
    """`required` says who cannot do without each of some paths."""
    kept, when = KeptInfo(keys, examples), "did not give in a trial episode"
    for name in (".".join(path) for path in kept.shapes if path not in examples):
        if name in required:
            mend = f"If it comes only now and then, add env.info_keys=[{name}]."
            raise ConfigError(f"{never_given(required[name], name, kept.given, when)} {mend}")
        notice(never_given("env.info_keys", name, kept.given, when))
    return kept


def goal_env(make_env: EnvFactory, observation: Spec, keys: Sequence[str]) -> GoalEnv:
    leaves = tensor_leaves(observation)
    achieved, desired = leaves.get((ACHIEVED,)), leaves.get((DESIRED,))
    if achieved is None or desired is None or achieved.shape != desired.shape:
        raise ConfigError(
            f"{KEY} needs the leaves {ACHIEVED} and {DESIRED}, of one shape, but the policy "
            f"observes {observation!r}. Use batch=transitions."
        )
    kept = KeptInfo([*keys, SET], info_examples(make_env))
    steps, info = [], np.empty((GOAL_STEPS, kept.size), np.float32)
    bare, is_changed = Watched(make_env.maker()), False
    with make_env.wrapped(bare) as env:
        for row, (seen, reward, terminated, _, given) in zip(
            info, random_steps(env, SEED), strict=False
        ):
            kept.read(given, row)
            goals = (
                np.array(seen[ACHIEVED], achieved.numpy_dtype),
                np.array(seen[DESIRED], desired.numpy_dtype),
            )
            steps.append((*goals, reward, terminated))
            is_changed |= not bare.gave(*goals, reward)
    reached, wanted, rewards, ends = map(np.array, zip(*steps, strict=True))
    columns = {key[1:]: values for key, values in kept.columns(info).items()}
    columns.pop((SET,), None)  # no value of env.set varies
    example = Example(reached, wanted, columns, rewards, ends)
    return GoalEnv(env, example, keys, is_changed, bare.pays_more)


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """A goal env beneath the run's wrappers. It `pays_more` if a reward has other terms too."""

    pays_more = False
    _reward: Any

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._seen = copy.deepcopy(result[0])
        return result

    def step(self, action: Any) -> Any:
        before, result = self._seen, self.env.step(action)
        self._seen, self._reward = copy.deepcopy(result[:2])
        with suppress(AttributeError, LookupError, TypeError):  # a wrapper may add the goals
            pay, goals = self.get_wrapper_attr("compute_reward"), (before, self._seen)
            paid = [pay(self._seen[ACHIEVED], x[DESIRED], dict(result[4])) for x in goals]
            self.pays_more |= not np.isclose(paid, self._reward, 1e-3, 1e-4).any()
        return result

    def gave(self, achieved: Any, desired: Any, reward: float) -> bool:
        """Whether its latest step had these goals and this reward."""
        seen = self._seen if isinstance(self._seen, Mapping) else {}
        own = seen.get(ACHIEVED, np.nan), seen.get(DESIRED, np.nan), self._reward
        pairs = zip(own, (achieved, desired, reward), strict=True)
        return all(np.array_equiv(np.float32(a), np.float32(b)) for a, b in pairs)
