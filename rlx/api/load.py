"""Opening a saved run's policy and env."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from rlx.config.instantiate import instantiated
from rlx.config.stored import stored_config
from rlx.config.validate import check_values
from rlx.envs.factory import EnvFactory
from rlx.envs.games.game import game_in
from rlx.envs.layout import with_one_layout
from rlx.envs.tasks.variants import Variants
from rlx.errors import ConfigError, DataError
from rlx.evaluation.agent import Agent
from rlx.networks import Policy
from rlx.networks.team import Team
from rlx.reproducibility.streams import stream
from rlx.run.algorithm import build_algorithm
from rlx.run.parts import PolicyParts
from rlx.run.record import edits
from rlx.spec import EnvSpec
from rlx.store.checkpoints import Checkpoints, Which, spec_of
from rlx.store.code import latest_code
from rlx.store.folder import RunFolder
from rlx.store.provenance import edited_modules, named_modules
from rlx.store.teams import of_policy, roles_of
from rlx.util.progress import notice

T = TypeVar("T")
POLICY_GROUPS = [field.name for field in dataclasses.fields(PolicyParts)]


def load_policy(
    run: str | Path,
    checkpoint: Which = "last",
    deterministic: bool = True,
    trust: bool = False,
    agent: str | None = None,
) -> Agent:
    """The run's policy, to be called with one observation as `load_env`'s env gives it.

    With several agents, it is that of `agent`.
    """
    folder = RunFolder(run)
    return saved_agent(folder, stored_config(folder, trust), checkpoint, deterministic, agent)[0]


def load_env(
    run: str | Path, trust: bool = False, render: bool | str = False, variant: str | None = None
) -> Any:
    """A new env as evaluation has it: wrapped and stacked, with whole games and raw rewards.

    `render` is a render mode, or True for "rgb_array". A game's env is PettingZoo's own.
    """
    folder = RunFolder(run)
    config = stored_config(folder, trust)
    _tell_of_edited_modules(folder, config)
    env = env_factory(config, config["seed"], variant).for_evaluation(render)
    return game_in(env).env if has_agents(config) else env


def saved_agent(
    folder: RunFolder,
    config: dict[str, Any],
    which: Which,
    deterministic: bool,
    agent: str | None = None,
) -> tuple[Agent, int]:
    rng = None if deterministic else stream(config["seed"], "loaded policy")
    if not has_agents(config):
        if agent is not None:
            raise ConfigError(f"{folder.path} has one agent, so there is no {agent} to choose.")
        (policy, spec), step = _saved(folder, config, which, rebuilt_policy)
        return Agent(policy, spec, config["wrapper"]["stack"], rng), step
    team, step = saved_team(folder, config, which)
    if agent is None:
        raise ConfigError(
            f"{folder.path} has several agents. Name one with --agent (agent= in Python): "
            f"{', '.join(team.agents)}."
        )
    seated = team.seated(str(agent))
    rng = rng and stream(config["seed"], f"loaded policy {agent}")
    return Agent(seated, seated.role.own, 1, rng), step


def saved_team(folder: RunFolder, config: dict[str, Any], which: Which) -> tuple[Team, int]:
    return _saved(folder, config, which, rebuilt_team)


def has_agents(config: dict[str, Any]) -> bool:
    return bool(config["env"]["name"] == "pettingzoo")


def _saved(
    folder: RunFolder, config: dict[str, Any], which: Which, rebuilt: Callable[..., T]
) -> tuple[T, int]:
    state = Checkpoints(folder.checkpoints).chosen(which)
    _tell_of_edited_modules(folder, config)
    if found := edits(state, folder.read_config()):
        notice(f"{folder.config} was edited after training: {'; '.join(found)}.")
    try:
        return rebuilt(config, state), state["step"]
    except DataError as error:
        raise DataError(f"The checkpoint does not fit {folder.config}: {error}") from None


def rebuilt_team(config: dict[str, Any], state: dict[str, Any]) -> Team:
    roles = roles_of(state)
    policies = [rebuilt_policy(config, of_policy(state, n))[0] for n in range(len(roles))]
    return Team(policies, roles, config["wrapper"]["stack"])


def rebuilt_policy(config: dict[str, Any], state: dict[str, Any]) -> tuple[Policy, EnvSpec]:
    config = check_values(config, groups=POLICY_GROUPS)
    parts = instantiated(PolicyParts, config, POLICY_GROUPS)
    spec = spec_of(state)
    sizes = {
        "num_envs": config["env"].get("num_envs", 1),
        "batch_size": config["batch"].get("size", 1),
    }
    name, seed = config["algo"]["name"], config["seed"]
    algorithm, schedules = build_algorithm(parts, spec, name, seed, **sizes)
    schedules.move_to(state["step"] - sizes["num_envs"])
    try:
        algorithm.policy.load_state_dict(state["policy"])
    except RuntimeError as error:
        raise DataError(str(error)) from None
    return algorithm.policy, spec


def variants_of(config: dict[str, Any], training_seed: int) -> Variants:
    """The envs have the layout that the run trained on, whatever `seed` the config has now."""
    groups = ["env", "wrapper", "tasks"]
    parts = instantiated(dict, check_values(config, groups=groups), [*groups, "variants"])
    return Variants(**parts, seed=training_seed)


def env_factory(config: dict[str, Any], training_seed: int, variant: str | None) -> EnvFactory:
    variants = variants_of(config, training_seed)
    if variant is None and variants.tasks.order:
        variant = variants.tasks.order[0]
        notice(f"The env is that of the run's first task. For another than {variant}, name it.")
    if variant is not None:
        variants.require([variant], "The command")
        return variants.factory(variant)
    if (maker := variants.env.maker(training_seed)) is None:
        raise ConfigError(
            "The run has no env. On the command line, add env=gym env.id=... "
            "`rlx eval --offline` needs none."
        )
    return with_one_layout(variants.env.factory(maker, variants.wrappers))


def _tell_of_edited_modules(folder: RunFolder, config: dict[str, Any]) -> None:
    if edited := edited_modules(folder, named_modules(config)):
        notice(
            f"{', '.join(edited)} changed after this run was trained, and the new code is used. "
            f"What the run had is in {latest_code(folder.path)}."
        )
