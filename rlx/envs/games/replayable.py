"""A run's training games, which can be put back into their middle without being pickled."""

import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.games.game import Actions, Turn, movers
from rlx.envs.vector.beginnings import Beginnings
from rlx.envs.vector.group import Group


class Outcome(NamedTuple):
    """Of one step. A game that it ended has begun anew, so there is no filler step."""

    turns: list[Turn]  # whose `info` is a row of the entries that are kept
    returns: dict[str, float]  # by agent, if it ended
    length: int
    opening: list[Turn]  # of the next game


class ReplayableGame:
    def __init__(self, group: "GameGroup", number: int, seeds: np.random.Generator) -> None:
        self._board, self._kept, self._number = group.board, group.kept, number
        self.env = group.stage.envs[0]()
        self._beginnings = Beginnings(self.env, seeds)

    def start(self) -> list[Turn]:
        return self._begin(*self._beginnings.new(int(self._board.run_step[0])))

    def step(self, actions: Actions) -> Outcome:
        turns = self._advance(actions)
        if movers(turns):
            return Outcome(turns, {}, 0, [])
        return Outcome(turns, dict(self._returns), len(self._actions), self.start())

    def state_dict(self) -> dict[str, Any]:
        return self._beginnings.state_dict() | {"actions": [*self._actions], "seen": self._checksum}

    def load_state_dict(self, state: dict[str, Any]) -> tuple[bool, list[str]]:
        """Replays the game under way. Gives whether it repeated, and attributes that differ."""
        turns = self._begin(*self._beginnings.again(state))
        with suppress(ForbiddenAction):  # it met other masks
            for actions in state["actions"]:
                if actions.keys() != {turn.agent for turn in movers(turns)}:
                    break
                turns = self._advance(actions)
                self._board.replayed[self._number] += 1
        return self._checksum == state["seen"], self._beginnings.differing_from(state)

    def close(self) -> None:
        self.env.close()

    def _begin(self, turns: list[Turn], info: dict[str, Any]) -> list[Turn]:
        self._actions: list[Any] = []
        self._returns: dict[str, float] = defaultdict(float)
        self._checksum = 0
        return self._noted(turns, info)

    def _advance(self, actions: Actions) -> list[Turn]:
        self._actions.append(actions)
        turns, *_, info = self.env.step(actions)
        return self._noted(turns, info)

    def _noted(self, turns: list[Turn], info: dict[str, Any]) -> list[Turn]:
        for turn in turns:
            self._returns[turn.agent] += turn.reward
            for values in (np.float32(turn.reward), *turn.observation.values()):
                self._checksum = zlib.crc32(values.tobytes(), self._checksum)
        return [turn._replace(info=self._row(turn.info | info)) for turn in turns]

    def _row(self, info: dict[str, Any]) -> Any:
        if not self._kept.size:
            return None
        self._kept.read(info, row := np.empty(self._kept.size, np.float32))
        return row


class GameGroup(Group):
    """Its actions and turns go by the calls, and not by the board."""

    def step(self, actions: list[Actions]) -> list[Outcome]:
        return [game.step(actions[number - self._first]) for number, game in self._each()]

    def _made(self, number: int, seeds: np.random.Generator) -> ReplayableGame:
        return ReplayableGame(self, number, seeds)
