"""Recording a policy as a Minari dataset, with the env's observations from before `wrapper`."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minari.data_collector import EpisodeBuffer

from rlx.api.load import Which, env_parts, saved_agent
from rlx.config.stored import overridden, stored_config
from rlx.config.validate import check_values
from rlx.datasets.minari.locate import minari_folder
from rlx.datasets.minari.writer import stacked_values, write_dataset
from rlx.device import torch_threads
from rlx.envs.atari import ConsoleProtocol
from rlx.envs.maker import EnvMaker
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError
from rlx.evaluation.agent import Agent
from rlx.evaluation.episodes import Episode
from rlx.networks import ContinuousActions
from rlx.reproducibility.streams import derive_seed, seeded_globals, stream
from rlx.store.folder import RunFolder
from rlx.util.files import build_once
from rlx.util.gym_values import as_number
from rlx.util.progress import Progress

COLLECT_MAY_CHANGE = ("seed", "env", "eval.max_steps")


@dataclass(frozen=True)
class Request:
    id: str
    episodes: int
    noise: float
    random: bool
    jpeg: bool

    @property
    def style(self) -> str:
        return "random" if self.random else f"noise {self.noise:g}" if self.noise else "greedy"


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seed, self._observations = seed, [copy.deepcopy(observation)]
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._actions.append(copy.deepcopy(action))
        result = observation, reward, self._terminated, self._truncated, _ = self.env.step(action)
        self._observations.append(copy.deepcopy(observation))
        self._rewards.append(as_number(reward, "The reward"))
        return result

    def episode(self) -> EpisodeBuffer:
        """One that a wrapper or the step limit ended counts as a timeout."""
        last = np.arange(len(self._rewards)) == len(self._rewards) - 1
        return EpisodeBuffer(
            seed=self._seed,
            observations=stacked_values(self.observation_space, self._observations),
            actions=stacked_values(self.action_space, self._actions),
            rewards=np.array(self._rewards),
            terminations=last & bool(self._terminated),
            truncations=last & bool(self._truncated or not self._terminated),
        )


def collect_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool, request: Request
) -> tuple[Path, list[float]]:
    folder = RunFolder(run)
    config = overridden(stored_config(folder, trust), overrides, COLLECT_MAY_CHANGE, "collect")
    config = check_values(config, groups=())
    agent, _ = saved_agent(folder, config, checkpoint, deterministic=True)
    return collect(agent, *env_parts(config), request, config["seed"], config["eval"]["max_steps"])


def collect(
    agent: Agent, maker: EnvMaker, wrappers: Wrappers, request: Request, seed: int, max_steps: int
) -> tuple[Path, list[float]]:
    """The new dataset's folder, and its episodes' returns."""
    folder, returns = minari_folder(request.id), []
    recorder, rng = Recorder(bare := maker()), stream(seed, f"noise for {request.id}")

    def episodes(env: gym.Env[Any, Any], progress: Progress) -> Iterator[EpisodeBuffer]:
        for number in range(request.episodes):
            playing = Episode(env, derive_seed(seed, f"{request.id} {number}"), max_steps)
            agent.reset()
            while not playing.over:
                playing.step(_action(agent, playing, request, rng))
            recorded = recorder.episode()
            returns.append(float(recorded.rewards.sum()))
            progress.update(number + 1)
            yield recorded

    with (
        wrappers.stacked(wrappers.wrap(recorder)) as env,
        seeded_globals(seed, "collecting"),
        torch_threads(1),
        build_once(folder) as scratch,
    ):
        if scratch is None:
            raise ConfigError(
                f"The dataset {request.id} exists already, in {folder}. Choose another --id."
            )
        agent.require_fit(env)
        env.action_space.seed(derive_seed(seed, f"random actions for {request.id}"))
        metadata = {
            "dataset_id": request.id,
            "algorithm_name": f"rlx policy ({request.style})",
            "description": f"Recorded by `rlx collect` ({request.style}).",
            "rlx_pooled_frames": maker.pooled_frames,
        }
        # Minari cannot rebuild rlx's own wrapper, so the env beneath it is the one on record.
        named = bare.env if isinstance(bare, ConsoleProtocol) else bare
        with Progress("Collecting", request.episodes, "episodes") as progress:
            write_dataset(scratch, named, episodes(env, progress), metadata, request.jpeg)
    return folder, returns


def _action(agent: Agent, playing: Episode, request: Request, rng: np.random.Generator) -> Any:
    space: Any = playing.env.action_space
    if request.random:
        return space.sample()
    action, actions = agent(playing.observation), agent.module.actions
    if not request.noise:
        return action
    if not isinstance(actions, ContinuousActions):
        return space.sample() if rng.random() < request.noise else action
    noise = rng.normal(0, request.noise, actions.size) * actions.radius.numpy()
    return np.asarray(
        np.clip(action + noise.reshape(space.shape), space.low, space.high), space.dtype
    )
