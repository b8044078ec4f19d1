"""Putting a run with several agents together."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rlx.envs.factory import EnvFactory
from rlx.envs.games.opponents import RANDOM
from rlx.envs.tasks.variants import variant_named
from rlx.errors import ConfigError, DataError
from rlx.evaluation.best import BestPolicy
from rlx.evaluation.evaluator import Evaluator
from rlx.evaluation.games import score_team, team_metrics
from rlx.evaluation.players import Lineup, lineup_of, random_lineup, require_fit
from rlx.evaluation.scored_envs import ScoredEnvs
from rlx.networks.team import Team
from rlx.reproducibility.streams import seeded_globals
from rlx.run import compatibility
from rlx.run.agents.fitting import agent_specs, fitted_team
from rlx.run.agents.games import Games
from rlx.run.agents.rivals import Rivals
from rlx.run.agents.seats import Seats
from rlx.run.fitting import settled_config
from rlx.run.parts import Parts
from rlx.run.plan import Plan, warn_if_nothing_is_learnt
from rlx.run.trainee import ready
from rlx.store.teams import plain_roles
from rlx.util.progress import keeping_notices


class OtherRuns(NamedTuple):
    """Those of `opponents.runs`."""

    lineups: dict[str, Lineup]  # by a short name
    saved: dict[str, Any] | None  # what they were rebuilt from, of which the run keeps a copy


def make_team_plan(
    config: dict[str, Any], given: Parts, folder: Path, origin: Path, others: OtherRuns
) -> Plan:
    with keeping_notices() as notices, seeded_globals(given.seed, "setup"):
        parts, task, roles, fits, start = fitted_team(config, given, origin)
        team = Team([fit.algorithm.policy for fit in fits], roles, parts.wrapper.stack)
        assert task.make_env is not None
        fixed = {RANDOM: random_lineup(team), **others.lineups}
        envs = scored_games(team, fixed, bool(parts.agents.game), task.make_env, task.variants)
        evaluator = Evaluator(lineup_of, envs, parts.eval, parts.seed)
        best = BestPolicy(parts.checkpoint.best_by, parts.checkpoint.best_is, evaluator)
        parts.stop.require_sound(evaluator.metrics(), parts.eval.every)

        most_agents = max(len(role.agents) for role in roles)
        parts = replace(parts, buffer=parts.buffer.settled(parts.steps * most_agents))
        trainees, seats = [], []
        for role, fit in zip(roles, fits, strict=True):
            own = replace(fit.parts, buffer=parts.buffer, device=parts.device)
            compatibility.check_memory_of_update(fit.algorithm, own)
            seats.append(data := Seats(own, fit.algorithm, fit.addons, role, task.info, folder))
            name, pieces = role.name if len(roles) > 1 else "", (fit.schedules, fit.addons, data)
            trainees.append(ready(fit.algorithm, *pieces, own, fit.tricks, name=name))
        scale = 1 if parts.buffer.is_replay else len(roles[0].agents)
        warn_if_nothing_is_learnt(fits[0].algorithm, config["algo"], parts.steps, scale)
        rivals = Rivals(parts.opponents, team, list(others.lineups.values()), parts.seed)

    settled, mask = settled_config(config, given, parts), parts.wrapper.mask
    settled["spec"] = settled["spec"] | ({"action_mask": mask.text} if mask else {})
    copies = {"initial": start, "opponents": others.saved}
    return Plan(
        settled,
        parts,
        task,
        Games(parts, task, seats, rivals),
        trainees,
        team,
        plain_roles(roles),
        fits[0].stopping,
        evaluator,
        best,
        {name: copy for name, copy in copies.items() if copy},
        fits[0].tricks,
        notices,
    )


def scored_games(
    team: Team,
    opponents: dict[str, Lineup],
    is_game: bool,
    own: EnvFactory,
    variants: dict[str, EnvFactory],
) -> ScoredEnvs:
    """All must fit the envs. Only in a game is the team scored against the `opponents`."""
    lineups = {"The run": random_lineup(team)}  # which has the team's specs
    lineups |= {f"The opponent {name}": lineup for name, lineup in opponents.items()}
    for variant, make_env in [(None, own), *variants.items()]:
        with variant_named(variant):
            specs = agent_specs(make_env)
            for name, lineup in lineups.items():
                try:
                    require_fit(lineup, specs)
                except DataError as error:
                    raise ConfigError(f"{name} does not fit the env. {error}") from None
    makers: Any = {name: make_env.for_evaluation for name, make_env in variants.items()}
    against = opponents if is_game else {}
    metrics = team_metrics(team.agents, list(against))
    return ScoredEnvs(own.for_evaluation, makers, (), partial(score_team, against=against), metrics)
