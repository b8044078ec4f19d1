"""Gymnasium's CartPole-v1 in torch, as `rlx/CartPole-v0`: the example of an env that compiles."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

from rlx.envs.native.compilable import CompilableEnv, Outcome

FARTHEST, STEEPEST, WIDEST_START = 2.4, math.radians(12), 0.05


class CartPole(CompilableEnv):
    """Barto et al. (1983), with Euler steps. The constants have the names of Gymnasium's."""

    def __init__(self, num_envs: int, device: str = "cpu", max_episode_steps: int = 500) -> None:
        self.num_envs, self.device, self.max_episode_steps = num_envs, device, max_episode_steps
        self.gravity, self.masscart, self.masspole = 9.8, 1.0, 0.1
        self.length, self.force_mag, self.tau = 0.5, 10.0, 0.02  # `length` is half of the pole's
        high = np.array([2 * FARTHEST, np.inf, 2 * STEEPEST, np.inf], np.float32)
        self.single_observation_space = gym.spaces.Box(-high, high)
        self.single_action_space = gym.spaces.Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(device)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.state = self.draw()
        self.age = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        return self.state, {}

    def draw(self) -> Tensor:
        """A new start for every env, since asking which will end would wait for the device."""
        starts = torch.empty(self.num_envs, 4, device=self.device)
        return starts.uniform_(-WIDEST_START, WIDEST_START, generator=self.generator)

    def step_with(self, actions: Tensor, drawn: Tensor) -> Outcome:
        _, speed, angle, spin = self.state.unbind(1)
        sin, cos, mass = angle.sin(), angle.cos(), self.masscart + self.masspole
        force, leverage = self.force_mag * (2 * actions - 1), self.masspole * self.length
        push = (force + leverage * spin.square() * sin) / mass
        inertia = self.length * (4 / 3 - self.masspole * cos.square() / mass)
        turning = (self.gravity * sin - cos * push) / inertia
        acceleration = push - leverage * turning * cos / mass
        reached = self.state + self.tau * torch.stack([speed, acceleration, spin, turning], 1)

        terminated = (reached[:, 0].abs() > FARTHEST) | (reached[:, 2].abs() > STEEPEST)
        truncated = self.age + 1 >= self.max_episode_steps
        ended = terminated | truncated
        self.state = torch.where(ended[:, None], drawn, reached)
        self.age = torch.where(ended, 0, self.age + 1)
        return self.state, torch.ones_like(speed), terminated, truncated, {"final_obs": reached}

    def state_dict(self) -> dict[str, Tensor]:
        return {"state": self.state, "age": self.age, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.state, self.age = state["state"].to(self.device), state["age"].to(self.device)
        self.generator.set_state(state["generator"])
