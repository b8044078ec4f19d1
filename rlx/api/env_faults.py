"""Faults of an env that would not stop a run, but spoil it. `rlx check` looks for them."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs import gym_values
from rlx.envs.action_masks import random_action
from rlx.envs.factory import EnvFactory
from rlx.envs.gym_values import layers
from rlx.envs.inspection import checksums, differing_attributes
from rlx.spec import Spec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.leaves import TensorSpec
from rlx.spec.tree import Leaves
from rlx.util.progress import notice

COMPARED_STEPS = 200
PATIENCE_SECONDS = 20


def faults_of(make: EnvFactory, observation: Spec, max_steps: int, seed: int) -> Iterator[str]:
    """Each as the end of a sentence about the env."""
    leaves = tensor_leaves(observation)
    episodes, seed = [], seed % 2**31
    for _ in range(2):
        with make() as env:
            episodes.append(list(islice(_played(env, leaves, seed), COMPARED_STEPS)))
    with make() as env:
        _tell_of_memory(env, seed)

    yield from islice(_outside(episodes[0], leaves), 1)
    for step, ((one, paid), (other, paid_again)) in enumerate(zip(*episodes, strict=False)):
        same = (np.array_equal(one[path], other[path], equal_nan=True) for path in leaves)
        # A sum over a set, as in PushT's reward, may differ in the last bit, which float32 drops.
        if not (all(same) and np.isclose(paid, paid_again, 1e-12, 0, equal_nan=True)):
            yield (
                f"ignores its seed: with the same seed and actions, two episodes differ at step "
                f"{step}. Call super().reset(seed=seed) in reset(), and draw from self.np_random."
            )
            break
    if len(episodes[0]) == COMPARED_STEPS or max_steps < COMPARED_STEPS:
        with make() as env:
            yield from _endless(env, max(max_steps, COMPARED_STEPS), seed)


def _tell_of_memory(env: gym.Env[Any, Any], seed: int) -> None:
    """The same episode twice on one instance should leave the same attributes."""
    after: list[dict[str, int]] = []
    while len(after) < 2 and checksums(env):
        list(islice(_played(env, {}, seed), COMPARED_STEPS))
        after.append(checksums(env))
    if len(after) == 2 and (names := differing_attributes(*after)):
        notice(
            f"The same episode left {', '.join(names)} different, so a resume will not be exact. "
            "What lasts across episodes needs state_dict and load_state_dict."
        )


def _played(
    env: gym.Env[Any, Any], leaves: dict[tree.Path, TensorSpec], seed: int
) -> Iterator[tuple[Leaves, float]]:
    """Each observation of one episode of random actions, and the reward that came with it."""
    actions = gym_values.sampled_space(env.action_space, seed)
    observation, reward, over = gym_values.reset(env, seed)[0], 0.0, False
    while True:
        seen = {}
        for path, leaf in leaves.items():
            name, given = tree.leaf_name("observation", path), gym_values.pick(observation, path)
            leaf.conform(given, (), name, "the env's observation space")
            seen[path] = np.array(given)
        yield seen, reward
        if over:
            return
        observation, reward, terminated, truncated, _ = gym_values.step(
            env, random_action(env, actions)
        )
        over = terminated or truncated


def _outside(
    episode: list[tuple[Leaves, float]], leaves: dict[tree.Path, TensorSpec]
) -> Iterator[str]:
    for step, (observation, _) in enumerate(episode):
        for path, leaf in leaves.items():
            value = observation[path].astype(leaf.lowest.dtype, copy=False)
            if (beyond := ~((leaf.lowest <= value) & (value <= leaf.highest))).any():
                low, high, found = (x[beyond][0] for x in (leaf.lowest, leaf.highest, value))
                yield (
                    f"gives observations outside its space: at step {step}, "
                    f"{tree.leaf_name('observation', path)} has the value {found:g}, where the "
                    f"space allows {low:g} to {high:g}. Widen the space, or clip the values."
                )


def _endless(env: gym.Env[Any, Any], max_steps: int, seed: int) -> Iterator[str]:
    if any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env)):
        return
    deadline = time.monotonic() + PATIENCE_SECONDS
    for step, _ in enumerate(_played(env, {}, seed)):
        if step > max_steps:
            yield (
                f"has episodes that never end: random actions did not end one in {max_steps:,} "
                "steps, where evaluation cuts it off. Add env.kwargs.max_episode_steps=N, or raise "
                "eval.max_steps."
            )
            return
        if time.monotonic() > deadline:
            notice(f"An episode had not ended after {step:,} steps, and the check did not wait.")
            return
