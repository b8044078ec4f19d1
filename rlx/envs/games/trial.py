"""Playing at random before training, to see what a game is like."""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlx.envs.action_masks import LEAF
from rlx.envs.factory import EnvFactory
from rlx.envs.games.game import Turn, game_in, movers
from rlx.envs.games.seat import is_choice
from rlx.envs.gym_values import Path, sampled_space
from rlx.envs.info import entries

TRIAL_STEPS, TRIAL_GAMES, COMPARED_STEPS = 1000, 20, 200
SEED = 0  # so that all jobs of a sweep come to the same result


class Trial(NamedTuple):
    is_zero_sum: bool
    info: dict[Path, Any]  # an example of each entry


def mask_of(make_env: EnvFactory) -> str | None:
    """Where PettingZoo's conventions have put the action mask, as `spec.action_mask` names it."""
    with make_env() as env:
        seats, turns = game_in(env).seats, movers(env.reset(seed=SEED)[0])
    for seat in (seat for seat in seats.values() if is_choice(seat.action_space)):
        if isinstance(space := seat.observation_space, gym.spaces.Dict) and LEAF in space.spaces:
            return f"observation.{LEAF}"
    return f"info.{LEAF}" if any(LEAF in turn.info for turn in turns) else None


def trial(make_env: EnvFactory) -> Trial:
    """It is zero-sum if some game paid, and each game's returns cancelled out."""
    examples: dict[Path, Any] = {}
    total, size, games, has_paid = 0.0, 0.0, 0, False
    with make_env() as env:
        for turns, over in islice(random_play(env, SEED), TRIAL_STEPS):
            for turn in turns:
                examples = dict(entries(turn.info)) | examples
                total, size = total + turn.reward, size + abs(turn.reward)
            if over and abs(total) > 1e-6 * size:
                return Trial(False, examples)
            has_paid |= over and size > 0
            if (games := games + over) == TRIAL_GAMES:
                break
    return Trial(has_paid, examples)


def random_play(env: gym.Env[Any, Any], seed: int) -> Iterator[tuple[list[Turn], bool]]:
    """Each step's turns and whether they end the game, game after game."""
    seats = game_in(env).seats
    spaces = {
        name: sampled_space(seat.action_space, seed + number)
        for number, (name, seat) in enumerate(seats.items())
    }
    for game in count():
        turns, over = env.reset(seed=(seed + game) % 2**31)[0], False
        yield turns, over
        while not over:
            moving = [turn.agent for turn in movers(turns)]
            actions = {name: seats[name].random_action(spaces[name]) for name in moving}
            turns, _, over, _, info = env.step(actions)
            yield [turn._replace(info=turn.info | info) for turn in turns], over


def faults_of_game(make_env: EnvFactory, seed: int) -> Iterator[str]:
    """For `rlx check`. Each is the end of a sentence about the env."""
    plays = []
    for _ in range(2):
        with make_env() as env:
            plays.append(list(islice(random_play(env, seed % 2**31), COMPARED_STEPS)))
    for step, ((one, _), (other, _)) in enumerate(zip(*plays, strict=True)):
        if len(one) != len(other) or not all(map(_is_same, one, other)):
            yield (
                f"ignores its seed: with the same seed and actions, two games differ at step "
                f"{step}. In reset(), make its generator anew from the seed."
            )
            return


def _is_same(one: Turn, other: Turn) -> bool:
    leaves = zip(one.observation.values(), other.observation.values(), strict=False)
    alike = all(np.array_equal(*pair, equal_nan=True) for pair in leaves)
    return alike and one.agent == other.agent and math.isclose(one.reward, other.reward)
