"""The loop `for observation in ds: reward = ds.send(action)`, and wrappers that take part in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info
from typing_extensions import TypeVar

from rlx.envs.gym_values import layers

ObservationT = TypeVar("ObservationT", default=Any)
ActionT = TypeVar("ActionT", default=Any)


@dataclass
class Turn:
    """An iteration under way. `layer` is the wrapper that it was started on."""

    layer: "Loop"
    observation: Any
    answered: bool = False


class Progression:
    """Where a dataset stands. The dataset keeps it up, and every wrapper around it reads it."""

    def __init__(self) -> None:
        self.turn: Turn | None = None
        self.closed = self.exhausted = False
        self.live: Any = np.False_  # whether the episode goes on; for a vector env, each one's
        self.counted: Any = np.False_  # whether the latest step was part of it

    def require_open(self) -> None:
        if self.closed:
            raise RuntimeError("This dataset is closed, so it cannot be used any more.")


class Loop(IterableDataset[Any]):
    """Iterates through the layer's own `reset` and `step`, so that the two ways cannot differ."""

    progression: Progression
    reset: Any
    step: Any

    def __iter__(self) -> Iterator[Any]:
        if get_worker_info() is not None:
            raise RuntimeError(
                f"{type(self).__name__} needs an answer to each observation, which cannot reach "
                "a DataLoader's worker process. Use num_workers=0."
            )
        self.progression.require_open()
        self.progression.turn = None
        if self.progression.exhausted:
            return iter(())
        turn = self.progression.turn = Turn(self, self.reset()[0])
        return self._observations(turn)

    def send(self, action: Any) -> Any:
        """Answers the latest observation, and gives the reward."""
        self.progression.require_open()
        turn = self.progression.turn
        if turn is None:
            raise RuntimeError("send() needs an observation to answer: call it inside the loop.")
        if turn.answered:
            raise RuntimeError("send() was called twice for one observation.")
        turn.observation, reward, *_ = self.step(_without_tensors(action))
        turn.answered = True
        return reward

    def _observations(self, turn: Turn) -> Iterator[Any]:
        while self.progression.turn is turn:
            turn.answered = False
            yield turn.observation
            self.progression.require_open()
            if self.progression.turn is not turn:
                return
            if not turn.answered:
                raise RuntimeError("The loop moved on without a send() for its last observation.")
            if not self.progression.live.any():
                self.progression.turn = None


class IterableWrapper(gym.Wrapper[ObservationT, ActionT, Any, Any], Loop):
    """The base for wrappers of an `EnvDataset` or a `PassiveDataset`.

    Override `observation`, `action` or `reward`: each applies alike under `step` and in the loop.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        inner = next((layer for layer in layers(env) if isinstance(layer, Loop)), None)
        if inner is None:
            raise TypeError(f"{type(self).__name__} wraps a dataset. Pass EnvDataset(env).")
        self.progression = inner.progression

    def observation(self, observation: Any) -> Any:
        return observation

    def action(self, action: Any) -> Any:
        return action

    def reward(self, reward: Any) -> Any:
        return reward

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObservationT, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, action: ActionT) -> tuple[ObservationT, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self.action(action))
        return self.observation(observation), self.reward(reward), terminated, truncated, info

    def send(self, action: ActionT) -> Any:
        turn = self.progression.turn
        inner = [layer for layer in layers(self.env) if isinstance(layer, Loop)]
        if turn is not None and turn.layer in inner:
            # A subclass's own __iter__ is looping over an inner layer, which takes the step.
            return self.reward(inner[0].send(self.action(action)))
        return super().send(action)


def _without_tensors(action: Any) -> Any:
    if isinstance(action, Tensor):
        return action.numpy(force=True)[()]
    if isinstance(action, dict):
        return {key: _without_tensors(part) for key, part in action.items()}
    return tuple(map(_without_tensors, action)) if isinstance(action, tuple) else action
