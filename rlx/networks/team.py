"""The policies of several agents, and each as one agent has it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.errors import ConfigError, nearest
from rlx.networks.carry import Carry
from rlx.networks.policy import Policy
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import narrowed, tensor_leaves

BEGUN = "begun"


@dataclass(frozen=True)
class Role:
    """The agents that share a policy."""

    name: str
    agents: tuple[str, ...]
    own: EnvSpec  # one frame, as the env gives it to each
    spec: EnvSpec  # as the policy is trained, with any label and global state
    root: tree.Path  # where `spec` has an observation that is a single leaf
    label: tree.Path | None

    def placed(self, leaves: dict[tree.Path, Any], label: Any) -> dict[tree.Path, Any]:
        """An agent's leaves, by the paths of `spec`."""
        placed = {path or self.root: leaf for path, leaf in leaves.items()}
        return placed if self.label is None else placed | {self.label: label}


class Team(nn.ModuleList):
    """A policy for each of `roles`."""

    def __init__(self, policies: Iterable[Policy], roles: list[Role], stack: int) -> None:
        super().__init__(policies)
        self.roles, self.stack = roles, stack

    @property
    def agents(self) -> list[str]:
        return [agent for role in self.roles for agent in role.agents]

    def seated(self, agent: str) -> "Seated":
        policy: Any
        for policy, role in zip(self, self.roles, strict=True):
            if agent in role.agents:
                return Seated(policy, role, role.agents.index(agent), self.stack)
        raise ConfigError(f"The run has no agent {agent}. {nearest(agent, self.agents)}")


class Seated(Policy):
    """Takes one agent's observations as the env gives them. Earlier frames are in its carry."""

    def __init__(self, policy: Policy, role: Role, number: int, stack: int) -> None:
        super().__init__(policy.normalizer, policy.actor, policy.actions)
        self.shared, self.role, self._number, self._stack = policy, role, number, stack
        self._leaves = tensor_leaves(narrowed(role.own.for_policy))

    def forward(self, observation: Any) -> Any:
        return self.shared(self._whole(self._own(observation)))

    def initial_carry(self, rows: int) -> Carry:
        carry = self.shared.initial_carry(rows)
        if self._stack == 1:
            return carry
        frames = {
            f"frames_{n}": torch.zeros(rows, self._stack, *leaf.shape, dtype=leaf.dtype)
            for n, leaf in enumerate(self._leaves.values())
        }
        return carry | frames | {BEGUN: torch.zeros(rows, dtype=torch.bool)}

    def step(
        self, observation: Any, carry: Carry, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Carry]:
        leaves, frames = self._own(observation), {}
        if self._stack > 1:
            for n, (path, leaf) in enumerate(leaves.items()):
                later = torch.cat([carry[f"frames_{n}"][:, 1:], leaf[:, None]], 1)
                begun = carry[BEGUN].view(-1, *[1] * leaf.ndim)
                leaves[path] = frames[f"frames_{n}"] = torch.where(begun, later, leaf[:, None])
            frames[BEGUN] = torch.ones_like(carry[BEGUN])
        inner = {name: value for name, value in carry.items() if name not in frames}
        action, inner = self.shared.step(self._whole(leaves), inner, rng)
        return action, inner | frames

    def _own(self, observation: Any) -> dict[tree.Path, Tensor]:
        return {path: observation[path] if path else observation for path in self._leaves}

    def _whole(self, own: dict[tree.Path, Tensor]) -> Any:
        like = next(iter(own.values()))
        label = like.new_full(like.shape[: 1 + (self._stack > 1)], self._number, dtype=torch.int64)
        return tree.nest(
            self.role.placed(own, label), ()
        )  # a batch size would be exported as a constant
