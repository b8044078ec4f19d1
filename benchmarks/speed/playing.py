"""Random play: the time that an env takes by itself, and the data for the offline work."""

import time
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from timeit import timeit
from typing import Any

import gymnasium as gym
import numpy as np
from minari.data_collector import EpisodeBuffer

from rlx.datasets.minari.writer import write_dataset
from rlx.envs.atari import GreyFrames
from rlx.envs.maker import registered
from rlx.envs.options import Atari

EPISODES, BATCH = 10, 256


def made(env_id: str) -> gym.Env:
    if env_id.startswith("ALE/"):
        return GreyFrames(Atari(env_id, {}).maker(0)(), 84)
    return gym.make(registered(env_id))


@cache
def seconds_per_step(env_id: str, batched: bool) -> float:
    if batched:
        envs = gym.make_vec(env_id, BATCH)
        envs.reset(seed=0)
        return timeit(partial(envs.step, envs.action_space.sample()), number=1000) / 1000 / BATCH
    if env_id.startswith("mpe2."):
        return _seconds_per_turn(import_module(env_id).parallel_env())
    env = made(env_id)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(5000)]
    started = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return (time.perf_counter() - started) / len(actions)


def _seconds_per_turn(game: Any, turns: int = 2000) -> float:
    game.reset(seed=0)
    actions = {agent: game.action_space(agent).sample() for agent in game.agents}
    started = time.perf_counter()
    for _ in range(turns):
        game.step(actions)
        if not game.agents:
            game.reset()
    return (time.perf_counter() - started) / turns


def episode(env: gym.Env, seed: int) -> EpisodeBuffer:
    seen, steps = [env.reset(seed=seed)[0]], []
    while not (steps and any(steps[-1][2:])):
        observation, *outcome, _ = env.step(action := env.action_space.sample())
        seen.append(observation)
        steps.append((action, *outcome))
    fields = ("actions", "rewards", "terminations", "truncations")
    columns = dict(zip(fields, map(np.array, zip(*steps, strict=True)), strict=True))
    return EpisodeBuffer(observations=np.array(seen), **columns)


def record(env_id: str, folder: Path) -> None:
    folder.mkdir()
    env = made(env_id)
    env.action_space.seed(0)
    episodes = (episode(env, seed) for seed in range(EPISODES))
    write_dataset(folder, env, episodes, {"dataset_id": "benchmark/random-v0"}, jpeg=False)
