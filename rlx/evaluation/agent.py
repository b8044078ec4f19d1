"""A policy as users call it: one observation in, one action out."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlx.errors import mismatch
from rlx.networks import Policy
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import narrowed, stacked, tensor_leaves
from rlx.spec.leaves import TensorSpec, check_finite
from rlx.spec.spaces import spec_of_env
from rlx.util.gym_values import pick

SOURCE = "the policy's observation spec"


class Agent:
    """Acts on the CPU with frozen statistics. Without `rng` it takes the likeliest action."""

    def __init__(
        self, policy: Policy, spec: EnvSpec, stack: int, rng: np.random.Generator | None = None
    ) -> None:
        assert isinstance(spec.action, TensorSpec)
        self.module, self._rng, self._action = policy.eval(), rng, spec.action
        self.spec = EnvSpec(stacked(spec.observation, stack), spec.action)  # as the env has it
        self._leaves = tensor_leaves(stacked(narrowed(spec.observation), stack))
        self._memory = None

    def reset(self) -> None:
        """Forgets the episode so far."""
        self._memory = None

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

    def __call__(self, observation: Any) -> Any:
        return self.act_in_each([observation])[0]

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
            chosen, self._memory = self.module.step(batch, self._memory, self._rng)
        actions = self._action.recast(chosen.numpy())
        return [self._action.to_numpy(action) for action in actions]
