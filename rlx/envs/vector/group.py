"""Some of a run's single envs, stepped in turn by one process. It has no need of torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rlx.envs.info import KeptInfo
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.board import Board
from rlx.envs.vector.mixed_env import MixedEnv
from rlx.envs.vector.replayable_env import ReplayableEnv, one_by_one
from rlx.errors import RunError
from rlx.reproducibility import generators


class CannotMakeAnother(RunError):
    """One instance of the env could be made in this process, but not a second."""


class Group(ABC):
    """The envs from number `first` on, one for each of `seeds`."""

    def __init__(
        self,
        board: Board,
        stage: Stage,
        first: int,
        seeds: list[np.random.Generator],
        life_loss: bool,
        kept: KeptInfo,
    ) -> None:
        self.board, self._first, self._rows = board, first, slice(first, first + len(seeds))
        self.stage, self._life_loss, self.kept = stage, life_loss, kept
        self._envs: list[Any] = []
        self._globals: list[tuple[Any, Any]] = []
        for number, own in enumerate(seeds, first):
            board.busy[first] = number
            try:
                self._envs.append(self._made(number, own))
            except Exception as error:
                if not self._envs:
                    raise
                self.close()
                raise CannotMakeAnother(
                    f"Env {number} could not be made beside the others ({error!r}). For a process "
                    "for each env, use env.vector=async with as many env.workers as env.num_envs."
                ) from error

    def watch_global_generators(self) -> None:
        """A worker's are in no checkpoint, so it must notice if an env uses them."""
        self._globals = [(g, generators.state_of(g)) for g in generators.global_generators()]

    def start(self, numbers: list[int]) -> list[Any]:
        chosen = set(numbers)
        return [env.start() for number, env in self._each() if number in chosen]

    def state_dict(self) -> list[dict[str, Any]]:
        states = [env.state_dict() for _, env in self._each()]
        if not all(generators.same_state(generators.state_of(g), was) for g, was in self._globals):
            states[0].get("members", states)[0]["attributes"]["a global random generator"] = 1
        return states

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[tuple[bool, list[str]]]:
        return [env.load_state_dict(states[number - self._first]) for number, env in self._each()]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    @abstractmethod
    def _made(self, number: int, seeds: np.random.Generator) -> Any: ...

    def _each(self) -> Iterator[tuple[int, Any]]:
        for number, env in enumerate(self._envs, self._first):
            self.board.busy[self._first] = number
            yield number, env


class EnvGroup(Group):
    """Of Gymnasium envs, whose actions and outcomes are on the board."""

    def step(self) -> None:
        board, rows, rewards = self.board, self._rows, []
        board.terminated[rows] = board.truncated[rows] = False
        board.length[rows] = 0
        actions = one_by_one(board.action[rows], self._action_space)
        for number, (env, action) in enumerate(zip(self._envs, actions, strict=True), self._first):
            board.busy[self._first] = number
            rewards.append(env.step(action))
        board.reward[rows] = rewards

    @cached_property
    def _action_space(self) -> Any:
        """Asked once, since the question passes through every wrapper."""
        return self._envs[0].env.action_space

    def _made(self, number: int, seeds: np.random.Generator) -> ReplayableEnv | MixedEnv:
        place = self.board, number, seeds
        envs = [ReplayableEnv(m, *place, self._life_loss, self.kept) for m in self.stage.envs]
        return MixedEnv(envs, self.stage, *place) if len(envs) > 1 else envs[0]
