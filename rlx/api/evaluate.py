"""`rlx eval`: scoring a saved policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlx.api.build import parts_of
from rlx.api.load import env_factory, has_agents, saved_agent, saved_team, variants_of
from rlx.api.opponents import opponents_for, require_same_view, short_names
from rlx.config.instantiate import instantiated
from rlx.config.stored import overridden, stored_config
from rlx.config.validate import check_values
from rlx.envs.games.opponents import RANDOM
from rlx.envs.maker import same_buttons
from rlx.envs.tasks.variants import variant_named
from rlx.errors import ConfigError, UserError
from rlx.evaluation.agent import Agent
from rlx.evaluation.episodes import EvalSettings
from rlx.evaluation.players import Lineup, lineup_of, random_lineup
from rlx.evaluation.scored_envs import ScoredEnvs, Scores
from rlx.networks.team import Team
from rlx.run.agents.plan import scored_games
from rlx.run.plan import estimator_for
from rlx.run.task import open_task
from rlx.spec import EnvSpec
from rlx.spec.env_spec import stacked
from rlx.spec.options import require_match
from rlx.store.checkpoints import Which
from rlx.store.folder import RunFolder
from rlx.util.files import require_writable

ACTING = ("algo.execute", "algo.flow_steps", "algo.noise")  # no weight depends on them
EVAL_MAY_CHANGE = ("eval", "seed", "env", "variants", *ACTING)


class Trial(NamedTuple):
    """A saved policy, ready to be scored."""

    agent: Any  # with several agents, their lineup
    envs: ScoredEnvs
    settings: EvalSettings
    seed: int
    name: str  # for its video


def evaluate_run(
    run: str | Path,
    overrides: Sequence[str],
    checkpoint: Which,
    trust: bool,
    variant: str | None = None,
    against: Sequence[str] = (),
) -> tuple[Scores, Path | None]:
    """A saved policy's scores, and the video if one was asked for."""
    folder = RunFolder(run)
    trial = trial_of(folder, overrides, checkpoint, trust, variant, against)
    video = folder.videos / f"{trial.name}.mp4" if trial.settings.video else None
    if video is not None:
        require_writable(folder.videos, "Leave eval.video out, or copy the run.")
    return trial.envs.score(trial.agent, trial.settings, trial.seed, "Evaluating", video), video


def trial_of(
    folder: RunFolder,
    overrides: Sequence[str],
    checkpoint: Which,
    trust: bool,
    variant: str | None,
    against: Sequence[str],
    command: str = "eval",
) -> Trial:
    config = stored_config(folder, trust)
    training_seed = config["seed"]
    # A run may have trained without evaluation, and its own video is there already.
    config["eval"] |= {"video": False, "variants": [], "episodes": config["eval"]["episodes"] or 10}
    config = check_values(overridden(config, overrides, EVAL_MAY_CHANGE, command), groups=())
    if config["eval"]["episodes"] == 0:
        raise ConfigError(f"`rlx {command}` needs eval.episodes of at least 1.")
    if has_agents(config) != has_agents(folder.read_config()):
        raise ConfigError(f"`rlx {command}` cannot change between one agent and several.")
    agent: Any
    if has_agents(config):
        team, step = saved_team(folder, config, checkpoint)
        others = _opponents(folder, config, team, against, trust)
        agent, envs = lineup_of(team), _games(config, training_seed, variant, team, others, against)
    elif against:
        raise ConfigError(f"--against is for games, but {folder.path} has one agent.")
    else:
        agent, step = saved_agent(folder, config, checkpoint, deterministic=True)
        envs = _envs(config, training_seed, variant, agent)
    settings = instantiated(dict, config, ["eval"])["eval"]
    name = f"step_{step}_seed_{config['seed']}" + (f"_{variant}" if variant else "")
    name += f"_against_{next(iter(others))}" if against else ""
    return Trial(agent, envs, settings, config["seed"], name)


def estimate_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool
) -> dict[str, Any]:
    """The `offline` object of a saved policy. It needs no env."""
    folder = RunFolder(run)
    stored = stored_config(folder, trust)
    config = overridden(stored, overrides, ("eval", "seed", "dataset"), "eval --offline")
    if has_agents(config):
        raise ConfigError("--offline does not support env=pettingzoo.")
    if config["dataset"]["name"] == "none":
        raise ConfigError("The run has no dataset. Add dataset=minari dataset.id=...")
    if config["tasks"].get("label"):
        raise ConfigError("The policy needs tasks.label, which no dataset has.")
    agent, _ = saved_agent(folder, config, checkpoint, deterministic=True)
    config |= {group: {"name": "none"} for group in ("env", "tasks", "logger")}
    config["addons"] = {}
    config["device"]["name"], config["eval"]["variants"] = "cpu", []
    with parts_of(config := check_values(config)) as parts:
        task = open_task(parts)
        seen = EnvSpec(stacked(task.spec.for_policy, task.wrappers.stack), task.spec.action)
        require_match(seen, agent.spec, "the policy", observation_bounds=False)
        estimator = estimator_for(config, parts, task, agent.module)
    return estimator.estimate(agent.module, label="Fitting")


def _opponents(
    folder: RunFolder, config: dict[str, Any], team: Team, against: Sequence[str], trust: bool
) -> dict[str, Lineup]:
    """Those named, or else those that the run was scored against."""
    if not against:
        return {RANDOM: random_lineup(team), **opponents_for(config, folder.path).lineups}
    lineups = {RANDOM: random_lineup(team)} if RANDOM in against else {}
    runs = [run for run in against if run != RANDOM]
    for run, name in zip(runs, runs and short_names(runs), strict=True):
        try:
            own = stored_config(other := RunFolder(run), trust)
            require_same_view(own, config)
            lineups[name] = lineup_of(saved_team(other, own, "last")[0])
        except UserError as error:
            raise ConfigError(f"--against {run} cannot be used. {error}") from None
    return lineups


def _games(
    config: dict[str, Any],
    seed: int,
    variant: str | None,
    team: Team,
    opponents: dict[str, Lineup],
    against: Sequence[str],
) -> ScoredEnvs:
    variants, names = variants_of(config, seed), config["eval"]["variants"]
    variants.require(names, "eval.variants")
    named, is_game = {name: variants.factory(name) for name in names}, config["agents"]["game"]
    own = env_factory(config, seed, variant)
    return scored_games(team, opponents, bool(against or is_game), own, named)


def _envs(config: dict[str, Any], seed: int, variant: str | None, agent: Agent) -> ScoredEnvs:
    variants, others = variants_of(config, seed), config["eval"]["variants"]
    variants.require(others, "eval.variants")
    tasks = [] if variant else variants.tasks.order
    named = {name: variants.factory(name) for name in (*tasks, *others)}
    own = named[tasks[0]] if tasks else env_factory(config, seed, variant)
    first = variants.tasks.order[:1]
    trained = variants.factory(*first).maker if first else variants.env.maker(seed)
    for name, make_env in [(variant, own), *named.items()]:
        with variant_named(name):
            with make_env.for_evaluation() as env:
                agent.require_fit(env)
            if trained and not same_buttons(trained, make_env.maker):
                raise ConfigError("This game's actions are not those that the policy has learnt.")
    makers: Any = {name: make_env.for_evaluation for name, make_env in named.items()}
    return ScoredEnvs(own.for_evaluation, makers, tasks)
