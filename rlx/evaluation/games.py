"""Scoring a team: playing together, or from each side against fixed opponents."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from rlx.device import torch_threads
from rlx.envs.games.game import game_in, movers
from rlx.envs.games.teams import sides
from rlx.envs.info import info_keys
from rlx.errors import DataError, RunError
from rlx.evaluation.episodes import RATES, Env, EvalSettings, InfoLog, summary, tell_of_cuts
from rlx.evaluation.players import Lineup
from rlx.evaluation.video import filming
from rlx.networks import Carry
from rlx.reproducibility.streams import derive_seed, seeded_globals, stream
from rlx.util.progress import Progress, notice


class Match:
    """One game. `own` are the agents that are scored."""

    def __init__(
        self, lineup: Lineup, own: Sequence[str], seed: int, settings: EvalSettings
    ) -> None:
        self._lineup, self._own, self._seed, self._settings = lineup, own, seed, settings
        self.returns: dict[str, float] = defaultdict(float)  # of those that took part
        self.infos = {agent: InfoLog(info_keys(settings.info_keys)) for agent in own}
        self.moves: list[Any] = []
        self.is_over = False

    def steps(self, env: Env) -> Iterator[None]:
        """Plays it, and yields after the reset and after each step."""
        settings, rng = self._settings, stream(self._seed, "sampled actions")
        carries: dict[str, Carry] = {}  # of those that have moved
        turns, info = env.reset(seed=self._seed)
        while True:
            for turn in turns:
                self.returns[turn.agent] += turn.reward
                if turn.agent in carries and turn.agent in self.infos:
                    self.infos[turn.agent].add(turn.reward, turn.info | info)
                if turn.has_ended:
                    carries.pop(turn.agent, None)
            yield
            if self.is_over or len(self.moves) >= settings.max_steps:
                return
            actions, how = {}, (rng, settings.stochastic, settings.epsilon)
            for turn in movers(turns):
                (move,) = self._lineup[turn.agent].moves([turn], [carries.get(turn.agent)], *how)
                actions[turn.agent], carries[turn.agent] = move
            self.moves.append(actions)
            turns, _, self.is_over, _, info = env.step(actions)

    @property
    def score(self) -> float:
        return self._mean_of(self._own)

    @property
    def outcome(self) -> str:
        """By its side's mean return, against that of the best other side."""
        others = [side for side in sides(self._lineup).values() if side != self._own]
        best = max(map(self._mean_of, others))
        if math.isclose(self.score, best, abs_tol=1e-9):
            return "draws"
        return "wins" if self.score > best else "losses"

    def _mean_of(self, agents: Sequence[str]) -> float:
        return float(np.mean([self.returns[a] for a in agents if a in self.returns] or 0))


def score_team(
    team: Lineup,
    make_env: Callable[[bool], Env],
    settings: EvalSettings,
    seed: int,
    *,
    against: Mapping[str, Lineup],
    label: str | None = None,
    video: Path | None = None,
    poll: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The `eval` object of `result.json`. Each side plays each opponent `eval.episodes` times."""
    seeds = [derive_seed(seed, f"evaluation {number}") for number in range(settings.episodes)]
    with ExitStack() as stack:
        stack.enter_context(seeded_globals(seed, "evaluation"))
        stack.enter_context(torch_threads(1))
        env = stack.enter_context(make_env(False))
        agents = list(game_in(env).seats)
        pairings: dict[tuple[str, str], tuple[Lineup, list[str]]] = {
            (name, side): ({a: (team if a in own else other)[a] for a in agents}, own)
            for name, other in against.items()
            for side, own in sides(agents).items()
        } or {("", ""): (team, agents)}
        matches = {
            key: [Match(*x, each, settings) for each in seeds] for key, x in pairings.items()
        }
        every = [match for some in matches.values() for match in some]
        progress = stack.enter_context(Progress(label, len(every), "episodes")) if label else None
        for number, match in enumerate(every):
            _play(match, env, poll)
            if progress is not None:
                progress.update(number + 1)
        if video is not None:  # apart, since some envs draw at every step once they can render
            env.close()
            with make_env(True) as env:
                _play(Match(*next(iter(pairings.values())), seeds[0], settings), env, poll, video)

    tell_of_cuts(sum(not match.is_over for match in every), settings)
    infos = [log for match in every for agent, log in match.infos.items() if agent in match.returns]
    result = summary([m.score for m in every], [len(m.moves) for m in every], infos, settings)
    result["agents"] = {}
    for agent in agents:
        if own := [m.returns[agent] for m in every if agent in m.infos and agent in m.returns]:
            result["agents"][agent] = {
                "return_mean": float(np.mean(own)),
                "return_std": float(np.std(own)),
            }
    if not against:
        return result
    return (
        result | _outcomes(every) | {"against": {name: _against(name, matches) for name in against}}
    )


def team_metrics(agents: Sequence[str], against: Sequence[str]) -> list[str]:
    """What evaluation logs beyond a single agent's metrics."""
    rates = [*RATES.values()] if against else []
    of_opponents = [f"against/{name}/{key}" for name in against for key in ("return_mean", *rates)]
    return [*rates, *of_opponents, *(f"agents/{agent}/return_mean" for agent in agents)]


def _play(match: Match, env: Env, poll: Callable[[], None], video: Path | None = None) -> None:
    with ExitStack() as stack:
        try:
            next(steps := match.steps(env))
            add_frame = stack.enter_context(filming(env, video)) if video else lambda: None
            for _ in steps:
                add_frame()
                poll()
        except DataError as error:
            raise RunError(f"In evaluation, the env gave bad data: {error}") from error


def _against(name: str, matches: Mapping[tuple[str, str], list[Match]]) -> dict[str, Any]:
    by_side = {side: some for (opponent, side), some in matches.items() if opponent == name}
    if all(
        len(some) > 1 and all(m.moves == some[0].moves for m in some) for some in by_side.values()
    ):
        notice(
            f"Against {name}, every game from a side was the same. For different ones, add "
            "eval.stochastic=true or eval.epsilon=0.05.",
            once=True,
        )
    every = [match for some in by_side.values() for match in some]
    mean = {"return_mean": float(np.mean([match.score for match in every]))}
    return mean | _outcomes(every) | {"sides": {side: _outcomes(x) for side, x in by_side.items()}}


def _outcomes(matches: Sequence[Match]) -> dict[str, Any]:
    counts = Counter(match.outcome for match in matches)
    return {outcome: counts[outcome] for outcome in RATES}
