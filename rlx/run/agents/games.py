"""The source of a run with several agents: stepping its games, and dealing out their turns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from rlx.algorithms import Scalars
from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.games.game import Actions, Turn
from rlx.envs.games.replayable import GameGroup, Outcome
from rlx.envs.info import InfoKey, never_given
from rlx.envs.vector.groups import Groups
from rlx.errors import DataError, RunError
from rlx.reproducibility.streams import seeded_globals
from rlx.run.agents.rivals import Rivals
from rlx.run.agents.seats import Seats
from rlx.run.experience.online import metric_of
from rlx.run.experience.source import Source
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.store.metrics import Meter
from rlx.util.progress import notice


class Games(Source):
    def __init__(self, parts: Parts, task: Task, seats: list[Seats], rivals: Rivals) -> None:
        self._parts, self._task, self._seats, self._rivals = parts, task, seats, rivals
        self._seats_of = {agent: each for each in seats for agent in each.role.agents}
        self.num_envs, self._step = parts.env.num_envs, 0
        self._returns = {
            f"train/{x.role.name}/return": x.role.agents for x in seats if len(seats) > 1
        }
        self.metrics |= {*self._returns, *(metric_of(key.name) for key, _ in task.info.keys)}
        self._parked: list[Any] | None = None  # the games' states, while they are closed

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            for seats in self._seats:
                stack.enter_context(seats.opened())
            stack.callback(self.close_envs)
            self._open_envs()
            yield

    def close_envs(self) -> None:
        if self.has_open_envs:
            self.has_open_envs = False
            self._games.close()

    @contextmanager
    def without_envs(self) -> Iterator[None]:
        self._parked = self._games.collect("state_dict")
        self.close_envs()
        yield
        self._open_envs()

    def advance(self, step: int, meter: Meter) -> int:
        self._rivals.keep_copy(max(step - self.num_envs, 0), step)
        self._games.board.run_step[0] = self._step = step + self.num_envs
        actions: list[Actions] = [{} for _ in range(self.num_envs)]
        with self._faults_named():
            for moves in (*(seats.moves(step) for seats in self._seats), self._rivals.moves()):
                for game, agent, action in moves:
                    actions[game][agent] = action
            for game, outcome in enumerate(self._games.share_out("step", actions)):
                self._deal(game, outcome.turns)
                if outcome.opening:
                    meter.add(self._scores(game, outcome))
                    self._begin(game, outcome.opening)
        for seats in self._seats if self._task.info.size else ():
            for summary in seats.finished_info():
                meter.add({metric_of(name): value for name, value in summary.items()})
        return self.num_envs

    def completed(self, row: dict[str, float]) -> Scalars:
        unseen = {metric_of(key.name) for key in self._unseen_info()}
        return {name: value for name, value in row.items() if name not in unseen}

    def conclude(self) -> None:
        for key in self._unseen_info():
            notice(never_given("env.info_keys", key.path, self._task.info.given))
        for seats in (seats for seats in self._seats if not len(seats.buffer)):
            notice(f"{', '.join(seats.role.agents)} moved too seldom to learn anything.")

    def state_dict(self) -> dict[str, Any]:
        return {
            "games": self._parked or self._games.collect("state_dict"),
            "seats": [seats.state_dict() for seats in self._seats],
            "rivals": self._rivals.state_dict(),
            "step": self._step,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._parked, self._step = state["games"], state["step"]
        self._rivals.load_state_dict(state["rivals"])
        for seats, own in zip(self._seats, state["seats"], strict=True):
            seats.load_state_dict(own)

    def _begin(self, game: int, turns: list[Turn]) -> None:
        self._rivals.seat(game)
        self._deal(game, turns)

    def _deal(self, game: int, turns: list[Turn]) -> None:
        for turn in turns:
            learns = self._rivals.learns(game, turn.agent)
            (self._seats_of[turn.agent] if learns else self._rivals).take(game, turn)

    def _scores(self, game: int, outcome: Outcome) -> dict[str, float]:
        own = {a: score for a, score in outcome.returns.items() if self._rivals.learns(game, a)}
        scores = {"train/length": float(outcome.length)}
        for name, agents in {"train/return": own, **self._returns}.items():
            if returns := [own[agent] for agent in agents if agent in own]:
                scores[name] = float(np.mean(returns))
        return scores

    def _unseen_info(self) -> list[InfoKey]:
        first, *others = (seats.totals.unseen() for seats in self._seats)
        return [key for key in first if all(key in unseen for unseen in others)]

    def _open_envs(self) -> None:
        parts, task, parked = self._parts, self._task, self._parked
        layout: Any = self.num_envs, {}, {(): ((), np.dtype(bool))}, 0  # turns go by the calls
        # Bringing games back must not draw from the run's global generators.
        with seeded_globals(parts.seed, "training") if parked else nullcontext():
            place = task.stages[0], parts.env, task.info, parts.seed, parts.imports
            self._games, self.has_open_envs = Groups(GameGroup, layout, *place), True
            self._games.board.run_step[0] = self._step
            with self._faults_named():
                fresh, reasons = (
                    self._games.restore(parked) if parked else (range(self.num_envs), [])
                )
                for game, turns in zip(fresh, self._games.collect("start", [*fresh]), strict=True):
                    for seats in self._seats:
                        seats.abandon(game)
                    self._begin(game, turns)
        self._parked = None
        if reasons:
            notice(" ".join([*reasons, "This resume is not exact."]))
            self.exact = False

    @contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except ForbiddenAction as error:
            raise RunError(f"At step {self._step}, a policy ignored the mask. {error}") from error
        except DataError as error:
            raise RunError(f"At step {self._step}, the env gave bad data: {error}") from error
