"""A policy as users call it: one observation in, one action out."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlx.envs.action_masks import REST, Choices, replaced
from rlx.envs.gym_values import pick
from rlx.errors import ConfigError, mismatch
from rlx.networks import Carry, Policy
from rlx.reproducibility.streams import stream
from rlx.spec import EnvSpec, to_space, tree
from rlx.spec.env_spec import narrowed, stacked, tensor_leaves
from rlx.spec.leaves import check_finite
from rlx.spec.spaces import spec_of_env

SOURCE = "the policy's observation spec"


class Agent:
    """Acts on the CPU with frozen statistics. Without `rng` it takes the likeliest action."""

    def __init__(
        self, policy: Policy, spec: EnvSpec, stack: int, rng: np.random.Generator | None = None
    ) -> None:
        self.module, self._rng, self._action = policy.eval(), rng, spec.action
        self.spec = EnvSpec(stacked(spec.for_policy, stack), spec.action)  # as the env has it
        self._leaves = tensor_leaves(stacked(narrowed(spec.for_policy), stack))
        self.reset()

    def reset(self) -> None:
        """Forgets the episode so far."""
        self._carry: Carry | None = None
        self._masks: list[Any] = []

    def sampling(self, seeds: Sequence[int]) -> "SamplingAgents":
        agents = [copy.copy(self) for _ in seeds]
        for agent, seed in zip(agents, seeds, strict=True):
            agent._rng = stream(seed, "sampled actions")
        return SamplingAgents(agents)

    def require_fit(self, env: gym.Env[Any, Any]) -> None:
        """Raises a `DataError` unless the policy can act in `env`."""
        spec = spec_of_env(env)
        found = dict(spec.observation.leaves())
        for path, leaf in self._leaves.items():
            if path not in found or found[path].shape != leaf.shape:
                has = f"shape {tuple(found[path].shape)}" if path in found else "no such leaf"
                name = tree.leaf_name("the env's observation", path)
                raise mismatch(name, has, f"shape {tuple(leaf.shape)}", SOURCE)
        if narrowed(action := spec.action) != narrowed(self._action):
            raise mismatch(
                "the env's action", f"spec {action}", f"spec {self._action}", "the policy"
            )

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """`action_mask` is for an observation that lacks it, since it is not `load_env`'s."""
        if (path := self.module.actions.mask_path) is None:
            if action_mask is not None:
                raise ConfigError("This policy was trained without spec.action_mask.")
            return self.act_in_each([observation])[0]
        choices, shape = Choices(to_space(self._action)), self._leaves[path].shape
        if action_mask is None and len(shape) > 1:  # stacked already
            return self.act_in_each([observation])[0]
        if action_mask is None:
            action_mask = pick(observation, path)
        elif not hasattr(observation, "keys"):
            observation = {REST: observation}
        choices.require_a_choice(mask := choices.mask(action_mask))
        if len(shape) > 1:
            self._masks = [*(self._masks or [mask] * shape[0])[1:], mask]
            mask = np.array(self._masks)
        return self.act_in_each([replaced(observation, path, mask)])[0]

    def act_in_each(self, observations: Sequence[Any]) -> list[Any]:
        """An action for each of several envs, which must stay the same until `reset`."""
        leaves = {}
        for path, leaf in self._leaves.items():
            name = tree.leaf_name("observation", path)
            rows = [leaf.conform(pick(seen, path), (), name, SOURCE) for seen in observations]
            leaves[path] = np.array(rows)
            check_finite(leaves[path], name, SOURCE)
        batch = tree.nest(leaves, (len(observations),))
        with torch.inference_mode():
            carry = self._carry or self.module.initial_carry(len(observations))
            action, self._carry = self.module.step(batch, carry, self._rng)
            chosen = self.module.actions.decode(action)
        actions = {
            path: leaf.recast((chosen[path] if path else chosen).numpy())
            for path, leaf in tensor_leaves(self._action).items()
        }
        return [self._one_of(actions, row) for row in range(len(observations))]

    def _one_of(self, actions: tree.Leaves, row: int) -> Any:
        if () in actions:
            return self._action.to_numpy(actions[()][row])
        return self._action.to_numpy(
            tree.nest({p: np.asarray(x[row]) for p, x in actions.items()}, ())
        )


class SamplingAgents:
    """One for each episode, so that its draws do not depend on those that are played beside it."""

    def __init__(self, agents: list[Agent]) -> None:
        self._agents = agents

    def act_in_each(self, observations: Sequence[Any]) -> list[Any]:
        pairs = zip(self._agents, observations, strict=True)
        return [agent.act_in_each([observation])[0] for agent, observation in pairs]

    def reset(self) -> None:
        for agent in self._agents:
            agent.reset()

    def sampling(self, seeds: Sequence[int]) -> "SamplingAgents":
        return self._agents[0].sampling(seeds)
