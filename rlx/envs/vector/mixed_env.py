"""One training env of `tasks=mixture`, which plays its tasks in turn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlx.envs.tasks.options import furthest_behind
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.board import Board
from rlx.envs.vector.replayable_env import ReplayableEnv


class MixedEnv:
    """Its members share row `number` of `board`.

    One that is not playing waits, mostly at the start of its next episode. In the middle of one,
    the learner sees a timeout, though the episode and its score go on later.
    """

    def __init__(
        self,
        members: list[ReplayableEnv],
        stage: Stage,
        board: Board,
        number: int,
        seeds: np.random.Generator,
    ) -> None:
        self.env, self._members, self._shares = members[0].env, members, stage.shares
        self._longest_turn, self._turn = stage.longest_turn, 0
        self._board, self._number, self._seeds = board, number, seeds
        self._rows = [leaf[number, ...] for leaf in board.observation.values()]
        self._steps, self._playing = [0] * len(members), 0
        self._observations = [self._observation() for _ in members]

    def start(self) -> None:
        self._in_each(lambda _, member: member.start())
        self._turn_to(furthest_behind(self._steps, self._shares, self._seeds))

    def step(self, action: Any) -> float:
        reward = self._members[self._playing].step(action)
        board, number = self._board, self._number
        self._steps[self._playing] += 1
        self._turn, board.member[number] = self._turn + 1, self._playing
        if board.length[number] or self._turn == self._longest_turn:
            member, self._turn = furthest_behind(self._steps, self._shares, self._seeds), 0
            if member != self._playing and not (
                board.terminated[number] or board.truncated[number]
            ):
                self._members[self._playing].end_for_learner(terminated=False, truncated=True)
            self._turn_to(member)
        return reward

    def state_dict(self) -> dict[str, Any]:
        members = self._in_each(lambda _, member: member.state_dict())
        counts = {"steps": self._steps.copy(), "playing": self._playing, "turn": self._turn}
        return {"members": members, **counts}

    def load_state_dict(self, state: dict[str, Any]) -> tuple[bool, list[str]]:
        outcomes = self._in_each(lambda n, member: member.load_state_dict(state["members"][n]))
        self._steps, self._turn = list(state["steps"]), state["turn"]
        self._turn_to(state["playing"])
        return all(same for same, _ in outcomes), [name for _, names in outcomes for name in names]

    def close(self) -> None:
        for member in self._members:
            member.close()

    def _in_each(self, call: Callable[[int, ReplayableEnv], Any]) -> list[Any]:
        playing, results = self._playing, []
        for number, member in enumerate(self._members):
            self._turn_to(number)
            results.append(call(number, member))
        self._turn_to(playing)
        return results

    def _turn_to(self, member: int) -> None:
        self._observations[self._playing], self._playing = self._observation(), member
        for row, kept in zip(self._rows, self._observations[member], strict=True):
            row[...] = kept

    def _observation(self) -> list[Any]:
        return [row.copy() for row in self._rows]
