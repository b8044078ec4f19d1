"""Policies that only play: in evaluation, and as opponents."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rlx.envs.games.game import Turn
from rlx.envs.vector.protocol import Checks
from rlx.errors import DataError
from rlx.networks import ActionMap, Carry, Policy
from rlx.networks.team import Team
from rlx.spec import EnvSpec, tree
from rlx.spec.composite import tree_of
from rlx.spec.env_spec import narrowed, tensor_leaves
from rlx.spec.options import require_match


class Move(NamedTuple):
    action: dict[tree.Path, Any]
    carry: Carry  # one row, for the agent's next turn


class Player:
    """For one agent, in any number of games. Without a policy, it moves at random."""

    def __init__(self, spec: EnvSpec, actions: ActionMap, policy: Policy | None = None) -> None:
        self.spec, self._actions, self._policy = spec, actions, policy
        self._leaves = tensor_leaves(narrowed(spec.for_policy))
        self._checks = Checks(self._leaves)

    @torch.inference_mode()
    def moves(
        self,
        turns: Sequence[Turn],
        carries: Sequence[Carry | None],
        rng: np.random.Generator,
        samples: bool = True,
        epsilon: float = 0.0,
    ) -> list[Move]:
        """A carry is None at the agent's first turn."""
        leaves = {
            path: np.array([turn.observation[path] for turn in turns], leaf.numpy_dtype)
            for path, leaf in self._leaves.items()
        }
        seen, rows = tree.nest(self._checks.observations(leaves), (len(turns),)), len(turns)
        carry: Carry = {}
        if self._policy is None:
            chosen = self._actions.uniform(rng, rows, seen)
        else:
            fresh = self._policy.initial_carry(1)
            carry = {name: torch.cat([(each or fresh)[name] for each in carries]) for name in fresh}
            chosen, carry = self._policy.step(seen, carry, rng if samples else None)
        if epsilon:
            explores = torch.from_numpy(rng.random((rows, 1)) < epsilon)
            chosen = torch.where(explores, self._actions.uniform(rng, rows, seen), chosen)
        actions = for_game(self._actions.for_env(chosen.numpy()), self.spec)
        return [
            Move(actions[row], {name: value[row, None].clone() for name, value in carry.items()})
            for row in range(rows)
        ]


Lineup = Mapping[str, Player]
"""A player for each agent."""


def lineup_of(team: Team) -> Lineup:
    """`team` is on the CPU, and no longer learns."""
    seated = {agent: team.eval().seated(agent) for agent in team.agents}
    return {agent: Player(each.role.own, each.actions, each) for agent, each in seated.items()}


def random_lineup(team: Team) -> Lineup:
    policies: Any = team
    return {
        agent: Player(role.own, ActionMap.of(narrowed(role.own.action), policy.actions.mask_path))
        for role, policy in zip(team.roles, policies, strict=True)
        for agent in role.agents
    }


def require_fit(lineup: Lineup, specs: Mapping[str, EnvSpec]) -> None:
    """Raises a `DataError` unless it has a player for each agent, which has the spaces `specs`."""
    for agent, spec in specs.items():
        if agent not in lineup:
            raise DataError(f"There is no policy for {agent}, only for {', '.join(lineup)}.")
        own, has = lineup[agent].spec, dict(spec.observation.leaves())
        seen = tree_of({path: has[path] for path, _ in own.for_policy.leaves() if path in has})
        try:
            wanted = EnvSpec(tree_of(dict(own.for_policy.leaves())), own.action)
            require_match(
                EnvSpec(seen, spec.action), wanted, "its policy", observation_bounds=False
            )
        except DataError as error:
            raise DataError(f"{agent}'s {error}") from None


def for_game(chosen: tree.Array | tree.Leaves, spec: EnvSpec) -> list[dict[tree.Path, Any]]:
    """Each row of an `ActionMap`'s result, as a game takes it."""
    leaves: tree.Leaves = chosen if isinstance(chosen, dict) else {(): chosen}
    columns = {p: leaf.recast(leaves[p]).tolist() for p, leaf in tensor_leaves(spec.action).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
