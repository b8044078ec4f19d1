"""Fitting an algorithm to each policy of a run with several agents, which needs no buffer."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rlx.envs.action_masks import REST
from rlx.envs.factory import EnvFactory
from rlx.envs.games.game import game_in
from rlx.envs.games.making import GameFactory
from rlx.envs.games.seat import LABEL, STATE
from rlx.envs.games.teams import sides
from rlx.envs.games.trial import mask_of, trial
from rlx.envs.layout import with_one_layout
from rlx.envs.tasks.variants import Stage, Variants
from rlx.envs.trial_episode import kept_info
from rlx.errors import ConfigError, Unsuited
from rlx.fastpath.tricks import Tricks
from rlx.networks.team import Role
from rlx.reproducibility.streams import derive_seed, seeded_globals
from rlx.run.algorithm import device_for
from rlx.run.fitting import Fitted, check_choices, fitted_to, start_of, wanted_info
from rlx.run.parts import Parts
from rlx.run.stopping import Stopping
from rlx.run.task import Task, seen_spec
from rlx.run.warm_start import start_for
from rlx.spec import Categorical, Composite, EnvSpec, Spec
from rlx.spec.composite import tree_of
from rlx.spec.env_spec import stacked, tensor_leaves
from rlx.spec.spaces import lenient_spec, spec_of_env


class FittedTeam(NamedTuple):
    parts: Parts
    task: Task  # with the first policy's spec
    roles: list[Role]
    fits: list[Fitted]  # for each role
    start: dict[str, Any] | None


def fitted_team(config: dict[str, Any], given: Parts, origin: Path) -> FittedTeam:
    _refuse_single_agent_features(config, given)
    check_choices(config, given)
    start = start_of(given, origin)
    env = given.env.settled((start or {}).get("layout_seed"), [])
    maker, wrappers = env.maker(given.seed), given.wrapper.in_order(None)
    assert maker is not None
    if wrappers.mask is None:
        wrappers = wrappers.masked(mask_of(env.factory(maker, wrappers)))
    parts = replace(given, env=env, wrapper=wrappers)
    check_choices(config, parts)  # which now have the mask
    make_env = with_one_layout(env.factory(maker, wrappers))
    assert isinstance(make_env, GameFactory)
    make_env = replace(make_env, central=parts.agents.critic == "central")
    tried, (specs, state) = trial(make_env), _specs(parts, make_env)
    agents = parts.agents.settled(specs, tried.is_zero_sum or parts.opponents.exist)
    if (agents.game or parts.opponents.exist) and len(sides(specs)) < 2:
        raise ConfigError(
            f"{maker.registration.id} has one agent, which leaves nobody to play against."
        )
    roles = [
        _role(name, members, specs[members[0]], agents.label, state)
        for name, members in agents.policies(specs).items()
    ]

    observations = Composite({str(n): role.spec.observation for n, role in enumerate(roles)})
    network = given.network.settled(
        stacked(observations, wrappers.stack), start and start["settings"]
    )
    parts = replace(parts, agents=agents, network=network)
    variants = Variants(env, wrappers, parts.variants, parts.tasks, parts.seed)
    variants.require(parts.eval.variants, "eval.variants")
    with seeded_globals(parts.seed, "variants"):
        named = {name: variants.factory(name) for name in parts.eval.variants}
    task = Task(
        roles[0].spec,
        make_env,
        env,
        wrappers,
        parts.tasks,
        None,
        False,
        [Stage(0, [make_env])],
        named,
    )

    shared, fits = (Stopping(parts.stop), Tricks(parts.device.fastpath)), []
    for role in roles:
        own, own_start = (
            _parts_of(role, parts, len(roles)),
            start and start_for(role.agents[0], start),
        )
        fits.append(
            fitted_to(replace(task, spec=role.spec), config, given, own, own_start, *shared)
        )
        if fits[-1].algorithm.policy.initial_carry(1) and fits[-1].algorithm.keeps_own_memory():
            raise ConfigError(
                f"algo={config['algo']['name']} keeps its own memory, which would go on while an "
                "agent waits for its turn. Keep it in self.carry, without a `forget` of your own."
            )
    if keys := wanted_info(task, parts, fits[0].addons):
        task = replace(task, info=kept_info(tried.info, *keys))
    largest = max(
        fits, key=lambda fit: sum(weight.numel() for weight in fit.algorithm.parameters())
    )
    steps = parts.steps * (1 if parts.buffer.is_replay else max(len(x.agents) for x in roles))
    device = device_for(largest.algorithm, replace(parts, steps=steps), False)
    return FittedTeam(replace(parts, device=device), task, roles, fits, start)


def agent_specs(make_env: EnvFactory) -> dict[str, EnvSpec]:
    with make_env.for_evaluation() as env:
        seats = game_in(env).seats
    return {name: spec_of_env(seat) for name, seat in seats.items()}


def _refuse_single_agent_features(config: dict[str, Any], parts: Parts) -> None:
    kind, algo = parts.algo.kind, f"algo={config['algo']['name']}"
    if kind.learns_from == "dataset" or kind.needs_teacher:
        source = "a teacher" if kind.needs_teacher else "a dataset"
        raise Unsuited(
            f"{algo} learns from {source}, which env=pettingzoo does not support.",
            algo=lambda other: other.learns_from != "dataset" and not other.needs_teacher,
        )
    if parts.agents.critic == "central" and not kind.takes_privileged:
        raise Unsuited(
            f"{algo} has no critic for agents.critic=central.",
            algo=lambda other: other.takes_privileged and other.learns_from != "dataset",
        )
    if parts.batch.changes_steps:
        raise Unsuited(
            f"batch={config['batch']['name']} relabels steps, which env=pettingzoo cannot.",
            batch=lambda other: not other.changes_steps and other.suits(kind, kind.learns_from),
        )
    if parts.dataset.exists or parts.has_demonstrations:
        raise ConfigError("env=pettingzoo does not support offline data. Use dataset=none.")
    if parts.tasks.order:
        raise ConfigError(
            "env=pettingzoo does not support tasks. Use tasks=none, and score eval.variants."
        )


def _specs(parts: Parts, make_env: GameFactory) -> tuple[dict[str, EnvSpec], Spec | None]:
    """Each agent's as the `spec` group passes it on, and the global state's."""
    with make_env() as env:
        game = game_in(env)
        specs = {
            name: seen_spec(parts, spec_of_env(seat), name) for name, seat in game.seats.items()
        }
    if game.state_space is None:
        return specs, None
    return specs, tree_of(tensor_leaves(lenient_spec(game.state_space)))


def _role(name: str, agents: list[str], own: EnvSpec, label: bool, state: Spec | None) -> Role:
    is_labelled = label and len(agents) > 1
    more: dict[Any, Spec] = {(LABEL,): Categorical(len(agents))} if is_labelled else {}
    central = {(STATE, *path): leaf for path, leaf in state.leaves()} if state is not None else {}
    root = (REST,) if more or central else ()
    leaves = {path or root: leaf for path, leaf in own.observation.leaves()}
    if taken := {path[0] for path in leaves if path} & {LABEL, STATE}:
        raise ConfigError(
            f"rlx keeps the key {min(taken)} for itself. Rename it in the observation."
        )
    observation = tree_of(leaves | more | central) if root else own.observation
    spec = EnvSpec(observation, own.action, (*own.privileged, *central))
    return Role(name, tuple(agents), own, spec, root, (LABEL,) if is_labelled else None)


def _parts_of(role: Role, parts: Parts, policies: int) -> Parts:
    """As a run would have them whose envs are this policy's agents."""
    env: Any = parts.env
    return replace(
        parts,
        env=replace(env, num_envs=env.num_envs * len(role.agents)),
        run_envs=env.num_envs,
        seed=derive_seed(parts.seed, f"policy {role.name}") if policies > 1 else parts.seed,
        batch=copy.deepcopy(parts.batch),
    )
