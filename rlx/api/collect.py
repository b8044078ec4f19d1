"""Recording a policy as a Minari dataset, with the env's observations from before `wrapper`."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minari.data_collector import EpisodeBuffer

from rlx.api.load import env_factory, has_agents, saved_agent
from rlx.config.stored import overridden, stored_config
from rlx.config.validate import check_values
from rlx.datasets.minari.locate import ANOTHER_FOLDER, minari_folder
from rlx.datasets.minari.writer import stacked_values, write_dataset
from rlx.device import torch_threads
from rlx.envs.action_masks import LEAF, random_action
from rlx.envs.atari import ConsoleProtocol
from rlx.envs.factory import EnvFactory
from rlx.envs.gym_values import assembled, layers, pick, sampled_space
from rlx.envs.maker import EnvMaker, is_atari
from rlx.envs.masks import MaskSource
from rlx.envs.pixels import ActionRepeat, Pixels
from rlx.envs.tasks.set_attributes import SetAttributes
from rlx.errors import ConfigError
from rlx.evaluation.agent import Agent
from rlx.evaluation.episodes import Episode
from rlx.networks import ContinuousActions, NestedActions
from rlx.reproducibility.streams import derive_seed, seeded_globals, stream
from rlx.store.checkpoints import Which
from rlx.store.folder import RunFolder
from rlx.util.arrays import as_number
from rlx.util.files import build_once
from rlx.util.progress import Progress
from rlx.util.secrets import holds_secret

COLLECT_MAY_CHANGE = ("seed", "env", "variants", "eval.max_steps")


@dataclass(frozen=True)
class Request:
    id: str
    episodes: int
    noise: float
    random: bool
    jpeg: bool
    variant: str | None = None

    @property
    def style(self) -> str:
        return "random" if self.random else f"noise {self.noise:g}" if self.noise else "greedy"


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """It also keeps what a dataset's playback needs: Atari's lives, and action masks."""

    def __init__(self, env: gym.Env[Any, Any], lives: bool, mask: MaskSource | None) -> None:
        super().__init__(env)
        self._lives = lives
        self._mask_key = None if mask is None or mask.kind == "observation" else mask.key or LEAF

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seed, self._observations = seed, [copy.deepcopy(observation)]
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        self._infos: dict[str, list[Any]] = defaultdict(list)
        self._keep_lives(info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._actions.append(copy.deepcopy(action))
        result = self.env.step(action)
        observation, reward, self._terminated, self._truncated, info = result
        self._keep_lives(info)
        self._observations.append(copy.deepcopy(observation))
        self._rewards.append(as_number(reward, "The reward"))
        return result

    def keep_mask(self, outermost: gym.Env[Any, Any]) -> None:
        """The one that the policy sees now. A state that a wrapper skipped allows every action."""
        if self._mask_key is not None:
            masks, mask = self._infos[self._mask_key], outermost.get_wrapper_attr("latest_mask")
            masks += [np.ones_like(mask)] * (len(self._rewards) - len(masks))
            masks[len(self._rewards) :] = [mask]

    def _keep_lives(self, info: dict[str, Any]) -> None:
        if self._lives:
            self._infos["lives"].append(info["lives"])

    @property
    def env_has_ended(self) -> bool:
        return bool(self._terminated or self._truncated)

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
            infos={key: np.array(values) for key, values in self._infos.items()} or None,
        )


def collect_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool, request: Request
) -> tuple[Path, list[float]]:
    folder = RunFolder(run)
    stored = stored_config(folder, trust)
    if has_agents(stored):
        raise ConfigError("`rlx collect` does not support env=pettingzoo: a dataset has one agent.")
    config = check_values(overridden(stored, overrides, COLLECT_MAY_CHANGE, "collect"), groups=())
    agent, _ = saved_agent(folder, config, checkpoint, deterministic=True)
    make_env = env_factory(config, stored["seed"], request.variant).as_scored()
    return collect(agent, make_env, request, config["seed"], config["eval"]["max_steps"])


def collect(
    agent: Agent, make_env: EnvFactory, request: Request, seed: int, max_steps: int
) -> tuple[Path, list[float]]:
    """The new dataset's folder, and its episodes' returns."""
    folder, returns, maker = minari_folder(request.id), [], make_env.maker
    recorder = Recorder(bare := maker(), is_atari(maker.registration), make_env.wrappers.mask)
    rng = stream(seed, f"noise for {request.id}")
    metadata: dict[str, Any] = {
        "dataset_id": request.id,
        "algorithm_name": f"rlx policy ({request.style})",
        "description": f"Recorded by `rlx collect` ({request.style}).",
        **_beyond_gymnasiums_record(maker),
    }

    def episodes(env: gym.Env[Any, Any], progress: Progress) -> Iterator[EpisodeBuffer]:
        space = sampled_space(
            env.action_space, derive_seed(seed, f"random actions for {request.id}")
        )
        for number in range(request.episodes):
            playing = Episode(env, derive_seed(seed, f"{request.id} {number}"), max_steps)
            agent.reset()
            recorder.keep_mask(env)
            while not playing.over:
                playing.step(_action(agent, playing, space, request, rng))
                recorder.keep_mask(env)
            if not (recorder.env_has_ended or playing.cut_short):
                metadata["rlx_ending_wrappers"] = list(make_env.wrappers.steps)
            recorded = recorder.episode()
            returns.append(float(recorded.rewards.sum()))
            progress.update(number + 1)
            yield recorded

    with (
        make_env.wrappers.stacked(make_env.wrapped(recorder)) as env,
        seeded_globals(seed, "collecting"),
        torch_threads(1),
        build_once(folder, ANOTHER_FOLDER) as scratch,
    ):
        if scratch is None:
            raise ConfigError(
                f"The dataset {request.id} exists already, in {folder}. Choose another --id."
            )
        agent.require_fit(env)
        # Minari cannot rebuild rlx's own wrappers, so the env beneath them is the one on record.
        own = ConsoleProtocol | SetAttributes | ActionRepeat | Pixels
        named = next(layer for layer in layers(bare) if not isinstance(layer, own))
        with Progress("Collecting", request.episodes, "episodes") as progress:
            write_dataset(scratch, bare, episodes(env, progress), metadata, request.jpeg, named)
    return folder, returns


def _beyond_gymnasiums_record(maker: EnvMaker) -> dict[str, Any]:
    """What `env=dataset` needs to make the same env."""
    values = {p: x.as_scored() for p, x in maker.assignments.items()}
    return {
        "rlx_pooled_frames": maker.pooled_frames,
        "rlx_action_repeat": maker.action_repeat,
        "rlx_pixels": maker.pixels,
        "rlx_keep_state": maker.keep_state,
        "rlx_fire_reset": maker.console.fire_reset,
        "rlx_layout_seed": maker.layout_seed,
        "rlx_set": list(values),
        "rlx_set_values": {
            path: value for path, value in values.items() if not holds_secret(value)
        },
    }


def _action(
    agent: Agent, playing: Episode, space: Any, request: Request, rng: np.random.Generator
) -> Any:
    if request.random:
        return random_action(playing.env, space)
    action = agent(playing.observation)
    if not request.noise:
        return action
    actions: Any = agent.module.actions
    maps: dict[tuple[str, ...], Any] = (
        dict(zip(actions.paths, actions.parts, strict=True))
        if isinstance(actions, NestedActions)
        else {(): actions}
    )

    def noisy(path: tuple[str, ...], leaf: Any) -> Any:
        own = pick(action, path)
        if not isinstance(part := maps[path], ContinuousActions):
            return random_action(playing.env, leaf) if rng.random() < request.noise else own
        noise = rng.normal(0, request.noise, part.size) * part.radius.numpy()
        return np.asarray(np.clip(own + noise.reshape(leaf.shape), leaf.low, leaf.high), leaf.dtype)

    return assembled(space, noisy)
