"""The opponents in a run's training games: who plays where, their moves, and the pool."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rlx.envs.games.game import Turn
from rlx.envs.games.opponents import PRESENT, RANDOM, Opponents
from rlx.envs.games.teams import sides
from rlx.evaluation.players import Lineup, lineup_of, random_lineup
from rlx.networks import Carry
from rlx.networks.team import Team
from rlx.reproducibility.streams import stream


class Rivals:
    """In each game the team plays one side, and one opponent plays all others."""

    def __init__(self, option: Opponents, team: Team, runs: list[Lineup], seed: int) -> None:
        self._option, self._team, self._rng = option, team, stream(seed, "opponents")
        self._sides = list(sides(team.agents).values())
        self._frozen = {f"run {number}": lineup for number, lineup in enumerate(runs)}
        self._random = random_lineup(team)
        self._pool: dict[int, Team] = {}  # by slot
        self._seating: dict[int, tuple[str, list[str]]] = {}  # a game's opponent, the team's side
        self._turns: dict[int, list[Turn]] = defaultdict(list)  # that wait for a move
        self._carries: dict[int, dict[str, Carry]] = defaultdict(dict)

    def seat(self, game: int) -> None:
        """A game begins."""
        opponent, own = self._option.drawn(sorted(self._frozen), self._rng), self._team.agents
        if opponent != PRESENT:
            own = self._sides[self._rng.integers(len(self._sides))]
        self._seating[game], self._turns[game], self._carries[game] = (opponent, own), [], {}

    def learns(self, game: int, agent: str) -> bool:
        return agent in self._seating[game][1]

    def take(self, game: int, turn: Turn) -> None:
        if turn.has_ended:
            self._carries[game].pop(turn.agent, None)
        else:
            self._turns[game].append(turn._replace(info=None))

    def moves(self) -> Iterator[tuple[int, str, Any]]:
        """The game, agent and action of each that is to move."""
        alike: dict[tuple[str, str], dict[int, Turn]] = defaultdict(dict)
        for game in sorted(self._turns):
            for turn in self._turns.pop(game):
                alike[self._seating[game][0], turn.agent][game] = turn
        for (opponent, agent), turns in alike.items():
            player = (self._random if opponent == RANDOM else self._frozen[opponent])[agent]
            carries = [self._carries[game].get(agent) for game in turns]
            moves = player.moves(list(turns.values()), carries, self._rng)
            for game, (action, carry) in zip(turns, moves, strict=True):
                self._carries[game][agent] = carry
                yield game, agent, action

    def keep_copy(self, before: int, after: int) -> None:
        """If one is due. It takes over any games of the copy that it replaces."""
        if (slot := self._option.slot_at(before, after)) is not None:
            self._copy_into(slot)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "pool": {slot: team.state_dict() for slot, team in self._pool.items()},
            "seating": self._seating,
            "turns": {game: [*map(tuple, turns)] for game, turns in self._turns.items()},
            "carries": dict(self._carries),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self._seating = state["rng"], state["seating"]
        for slot, weights in state["pool"].items():
            self._copy_into(slot).load_state_dict(weights)
        self._turns.update({game: [Turn(*x) for x in own] for game, own in state["turns"].items()})
        self._carries.update(state["carries"])

    def _copy_into(self, slot: int) -> Team:
        self._pool[slot] = team = copy.deepcopy(self._team).cpu()
        self._frozen[f"copy {slot}"] = lineup_of(team)
        return team
