"""Holding a vector env to the way of resetting that it declares."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from rlx.envs.gym_values import sampled_space
from rlx.envs.native.maker import NativeMaker
from rlx.envs.native.single import SingleEnv, as_batch_takes, first_tensor, repeated, row_of
from rlx.errors import DataError

TRIAL_STEPS, OTHER_ACTIONS = 1000, 8
SEED = 0


def misdeclared(env: Any, declared: AutoresetMode, evidence: str) -> DataError:
    return DataError(
        f"{type(env.unwrapped).__name__} declares the autoreset_mode {declared.name}, but "
        f"{evidence}. If it resets in the step that ends an episode, declare SAME_STEP, and give "
        "the last observation as info['final_obs']."
    )


def require_declared_mode(maker: NativeMaker) -> None:
    """It plays one episode at random, beneath the run's wrappers."""
    bare = replace(maker, wrappers={})
    with SingleEnv(bare.batched(1)) as env:
        if env.mode == AutoresetMode.SAME_STEP or maker.is_shipped:
            return  # a same-step env that is none lacks `final_obs`, which every run notices
        actions, resets_at_once = _episode(env)
        if resets_at_once:
            raise misdeclared(env.batch, env.mode, "its info has 'final_obs'")
        if env.mode == AutoresetMode.NEXT_STEP and actions:
            _require_a_filler(env, actions)
    if env.mode == AutoresetMode.DISABLED:
        _require_partial_resets(bare)


def _episode(env: SingleEnv) -> tuple[list[Any], bool]:
    """Its actions, or none if it did not end, and whether it gave a `final_obs`."""
    space, actions = sampled_space(env.action_space, SEED), list[Any]()
    env.reset(seed=SEED)
    while len(actions) < TRIAL_STEPS:
        actions.append(space.sample())
        *_, terminated, truncated, info = env.batch.step(
            repeated(space, actions[-1], 1, env.example_tensor)
        )
        if terminated[0] or truncated[0]:
            return actions, "final_obs" in info
    return [], False


def _require_a_filler(env: SingleEnv, episode: list[Any]) -> None:
    """The step after an end only resets: it pays nothing, ends nothing and ignores its action."""
    space, starts = sampled_space(env.action_space, SEED + 1), []
    same = space.sample()
    for action in [same, same, *(space.sample() for _ in range(OTHER_ACTIONS))]:
        env.reset(seed=SEED)
        steps = [env.step(each) for each in episode]
        if [any(step[2:4]) for step in steps].count(True) != 1:
            return  # it does not follow its seed, so its episodes cannot be compared
        observation, reward, terminated, truncated, _ = env.step(action)
        if reward or terminated or truncated:
            outcome = f"pays {reward:g}" if reward else "ends another"
            raise misdeclared(env.batch, env.mode, f"the step after an episode's end {outcome}")
        starts.append(observation)
    alike = [data_equivalence(starts[0], start, exact=True) for start in starts]
    if alike[1] and not all(alike):
        raise misdeclared(env.batch, env.mode, "the step after an episode's end heeds its action")
    firsts = [env.reset(seed=SEED + n)[0] for n in range(OTHER_ACTIONS)]
    ends_at_start = all(data_equivalence(steps[-1][0], first, exact=True) for first in firsts)
    if ends_at_start and not data_equivalence(starts[0], firsts[0], exact=True):
        raise misdeclared(env.batch, env.mode, "it shows its start as an episode ends, not after")


def _require_partial_resets(maker: NativeMaker) -> None:
    """An env that ignores `reset_mask` would start all episodes anew whenever one ends."""
    with closing(maker.batched(2)) as env:
        tensor = first_tensor(env.reset(seed=SEED)[0])
        action = sampled_space(space := env.single_action_space, SEED).sample()

        def second_row(options: dict[str, Any] | None) -> list[Any]:
            """After a step, and after the reset that follows."""
            env.reset(seed=SEED)
            stepped = row_of(env.step(repeated(space, action, 2, tensor))[0], 1)
            return [stepped, row_of(env.reset(options=options)[0], 1)]

        _, anew = second_row(None)
        before, after = second_row({"reset_mask": as_batch_takes(np.array([True, False]), tensor)})
    is_reset, is_kept = (data_equivalence(after, each, exact=True) for each in (anew, before))
    if is_reset and not is_kept:
        raise DataError(
            f"{type(env.unwrapped).__name__} declares the autoreset_mode DISABLED, but its reset "
            "ignores options['reset_mask']. Have it reset only the envs that are marked there."
        )
