"""The example of an env in torch, `rlx/PointMass-v0`: its rollout never leaves its device."""

from typing import Any

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

DRAG, THRUST, NEAR = 0.8, 0.05, 0.05


class PointMass(VectorEnv[Any, Any, Any]):
    """A point is pushed towards the origin. Each step costs its distance, until it is near."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, device: str = "cpu", max_episode_steps: int = 50) -> None:
        self.num_envs, self.device, self.max_episode_steps = num_envs, device, max_episode_steps
        self.single_observation_space = gym.spaces.Box(-2, 2, (4,))
        self.single_action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(device)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.state = self._starts()  # place and speed
        self.age = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        return self.state, {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        speed = DRAG * self.state[:, 2:] + THRUST * actions
        place = (self.state[:, :2] + speed).clamp(-2, 2)
        reached, distance = torch.cat([place, speed], 1), place.norm(dim=1)
        terminated, truncated = distance < NEAR, self.age + 1 >= self.max_episode_steps
        # All envs draw a new start, since asking which have ended would wait for the device.
        ended = terminated | truncated
        self.state = torch.where(ended[:, None], self._starts(), reached)
        self.age = torch.where(ended, 0, self.age + 1)
        return self.state, -distance, terminated, truncated, {"final_obs": reached}

    def state_dict(self) -> dict[str, Tensor]:
        return {"state": self.state, "age": self.age, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.state, self.age = state["state"].to(self.device), state["age"].to(self.device)
        self.generator.set_state(state["generator"])

    def _starts(self) -> Tensor:
        place = torch.rand(self.num_envs, 2, generator=self.generator, device=self.device)
        return torch.cat([2 * place - 1, torch.zeros_like(place)], 1)
