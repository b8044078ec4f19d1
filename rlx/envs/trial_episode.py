"""Playing at random before training, to see what the env's info and goals are like."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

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


def _examples(make_env: EnvFactory) -> dict[Any, Any]:
    examples: dict[Any, Any] = {}
    with make_env() as env:
        for *_, terminated, truncated, info in islice(random_steps(env, SEED), INFO_STEPS):
            examples = dict(entries(info)) | examples
            if terminated or truncated:
                break
    return examples


def kept_info(make_env: EnvFactory, keys: Sequence[str]) -> KeptInfo:
    kept = KeptInfo(keys, examples := _examples(make_env))
    for name in (".".join(path) for path in kept.shapes if path not in examples):
        notice(never_given("env.info_keys", name, kept.given, "did not give in a trial episode"))
    return kept


def goal_env(make_env: EnvFactory, observation: Spec, keys: Sequence[str]) -> GoalEnv:
    leaves = tensor_leaves(observation)
    achieved, desired = leaves.get((ACHIEVED,)), leaves.get((DESIRED,))
    if achieved is None or desired is None or achieved.shape != desired.shape:
        raise ConfigError(
            f"{KEY} needs the leaves {ACHIEVED} and {DESIRED}, of one shape, but the policy "
            f"observes {observation!r}. Use batch=transitions."
        )
    kept = KeptInfo([*keys, SET], _examples(make_env))
    steps, info = [], np.empty((GOAL_STEPS, kept.size), np.float32)
    with make_env() as env:
        for row, (seen, reward, terminated, _, given) in zip(
            info, random_steps(env, SEED), strict=False
        ):
            kept.read(given, row)
            goals = (
                np.array(seen[ACHIEVED], achieved.numpy_dtype),
                np.array(seen[DESIRED], desired.numpy_dtype),
            )
            steps.append((*goals, reward, terminated))
    reached, wanted, rewards, ends = map(np.array, zip(*steps, strict=True))
    columns = {key[1:]: values for key, values in kept.columns(info).items()}
    columns.pop((SET,), None)  # no value of env.set varies
    return GoalEnv(
        env, Example(reached, wanted, columns, rewards, ends), keys, bool(make_env.wrappers.steps)
    )
