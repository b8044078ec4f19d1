"""Some of a run's single envs, stepped in turn by one process. It has no need of torch."""

from collections.abc import Iterator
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


class Group:
    """The envs from number `first` on, one for each of `seeds`."""

    def __init__(
        self,
        stage: Stage,
        board: Board,
        first: int,
        seeds: list[np.random.Generator],
        life_loss: bool,
        kept: KeptInfo,
    ) -> None:
        self._board, self._first = board, first
        self._rows = slice(first, first + len(seeds))
        self._envs: list[ReplayableEnv | MixedEnv] = []
        for number, own in enumerate(seeds, first):
            board.busy[first] = number
            try:
                envs = [ReplayableEnv(m, board, number, own, life_loss, kept) for m in stage.envs]
            except Exception as error:
                if not self._envs:
                    raise
                self.close()
                raise CannotMakeAnother(
                    f"Env {number} could not be made beside the others ({error!r}). For a process "
                    "for each env, use env.vector=async with as many env.workers as env.num_envs."
                ) from error
            is_mixed = len(envs) > 1
            self._envs += [MixedEnv(envs, stage, board, number, own)] if is_mixed else envs

    def start(self, numbers: list[int]) -> None:
        chosen = set(numbers)
        for number, env in self._each():
            if number in chosen:
                env.start()

    def step(self) -> None:
        board, rows, rewards = self._board, self._rows, []
        board.terminated[rows] = board.truncated[rows] = False
        board.length[rows] = 0
        actions = one_by_one(board.action[rows], self._envs[0].env.action_space)
        for number, (env, action) in enumerate(zip(self._envs, actions, strict=True), self._first):
            board.busy[self._first] = number
            rewards.append(env.step(action))
        board.reward[rows] = rewards

    def state_dict(self) -> list[dict[str, Any]]:
        return [env.state_dict() for _, env in self._each()]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[tuple[bool, list[str]]]:
        return [env.load_state_dict(states[number - self._first]) for number, env in self._each()]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _each(self) -> Iterator[tuple[int, ReplayableEnv | MixedEnv]]:
        for number, env in enumerate(self._envs, self._first):
            self._board.busy[self._first] = number
            yield number, env


class WorkersGroup(Group):
    """Its process's global generators are in no checkpoint, so it notices if an env uses them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._globals = [(g, generators.state_of(g)) for g in generators.global_generators()]

    def state_dict(self) -> list[dict[str, Any]]:
        states = super().state_dict()
        if not all(generators.same_state(generators.state_of(g), was) for g, was in self._globals):
            states[0].get("members", states)[0]["attributes"]["a global random generator"] = 1
        return states
