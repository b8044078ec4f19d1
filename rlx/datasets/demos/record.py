"""Built-in scripted players, and recording them as Minari datasets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import is_image_space

from rlx.datasets.demos.scripted import (
    CartPolePlayer,
    ObstaclePlayer,
    PendulumPlayer,
    PongPlayer,
    SkilledPendulumPlayer,
    SteadyPongPlayer,
)
from rlx.datasets.minari.locate import ANOTHER_FOLDER, minari_folder
from rlx.datasets.minari.writer import PackedFrames, write_dataset
from rlx.errors import ConfigError, nearest
from rlx.util.files import build_once
from rlx.util.progress import Progress, notice

Player = Callable[[Any], Any]

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@dataclass(frozen=True)
class Demo:
    """Whole episodes are recorded until there are `steps`. A change here needs a new version."""

    env_id: str
    player: Callable[[gym.Env[Any, Any], np.random.Generator], Player]  # made for each episode
    steps: int
    description: str
    idle_frames: tuple[int, ...] = ()  # Atari: before each game, in turn


DEMOS = {
    "rlx/pong/scripted-v0": Demo(
        "ALE/Pong-v5",
        PongPlayer,
        steps=40_000,
        description="Whole games of Pong with sticky actions, played by a script that reads the "
        "console's RAM. Not human play, and not one of Farama's datasets.",
    ),
    "rlx/pong/scripted-v1": Demo(
        "ALE/Pong-v5",
        SteadyPongPlayer,
        steps=60_000,
        description="Whole games of Pong with sticky actions and varied starts, played by a script "
        "that reads the console's RAM. Not human play, and not one of Farama's datasets.",
        idle_frames=(4, 13, 22, 31),  # every phase of the frame skip
    ),
    "rlx/pendulum/mixed-v0": Demo(
        "Pendulum-v1",
        PendulumPlayer,
        steps=40_000,
        description="Pendulum, with a scripted swing-up in about a quarter of the episodes and "
        "mostly random torques in the rest.",
    ),
    "rlx/pendulum/scripted-v0": Demo(
        "Pendulum-v1",
        SkilledPendulumPlayer,
        steps=2000,
        description="Ten episodes of Pendulum, swung up and balanced by a script.",
    ),
    "rlx/cartpole/scripted-v0": Demo(
        "CartPole-v1",
        CartPolePlayer,
        steps=5000,
        description="Ten episodes of CartPole, balanced by a script.",
    ),
    "rlx/obstacle/scripted-v0": Demo(
        "rlx/Obstacle-v0",
        ObstaclePlayer,
        steps=8000,
        description="Paths of a script that passes the wall on a side of its own choice.",
    ),
}


def record_once(dataset_id: str) -> None:
    if dataset_id not in DEMOS:
        raise ConfigError(
            f"dataset.id={dataset_id} is not a built-in demo. {nearest(dataset_id, DEMOS)} "
            "For any other dataset, use dataset=minari."
        )
    demo = DEMOS[dataset_id]
    with build_once(minari_folder(dataset_id), ANOTHER_FOLDER) as scratch:
        if scratch is not None:
            notice(f"Recording {dataset_id}. This happens once.")
            metadata = {"dataset_id": dataset_id, "description": demo.description}
            metadata["algorithm_name"] = "scripted"
            with (
                gym.make(demo.env_id) as env,
                Progress("Recording", demo.steps, "steps") as progress,
            ):
                write_dataset(scratch, env, _episodes(demo, env, progress), metadata, jpeg=True)


def _episodes(demo: Demo, env: gym.Env[Any, Any], progress: Progress) -> Iterator[EpisodeBuffer]:
    total = seed = 0
    while total < demo.steps:
        observation, _ = env.reset(seed=seed)
        start = None
        if demo.idle_frames:
            start = {"idle_frames": demo.idle_frames[seed % len(demo.idle_frames)]}
            observation = _after_idling(env, start["idle_frames"])
        player = demo.player(env, np.random.default_rng(seed))
        frames, steps, ended = PackedFrames(observation), [], False
        while not ended:
            action = player(observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            frames.append(observation)
            steps.append((action, reward, terminated, truncated))
            ended = terminated or truncated
            progress.update(min(total + len(steps), demo.steps))
        columns: Any = map(np.array, zip(*steps, strict=True))
        seen = frames if is_image_space(env.observation_space) else np.array([*frames])
        yield EpisodeBuffer(None, seed, start, seen, *columns)
        total, seed = total + len(steps), seed + 1


def _after_idling(env: gym.Env[Any, Any], frames: int) -> Any:
    ale = env.get_wrapper_attr("ale")
    for _ in range(frames):
        ale.act(ale_py.Action.NOOP)
    return ale.getScreenRGB()
