"""Envs in torch, written as a user might."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv


class Depths(VectorEnv):
    """Shows random whole numbers near the top of their dtype's range, and pays for action 1."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs, device="cpu", dtype="uint16", top=60_000, low=0):
        self.num_envs, self.device, self.top = num_envs, device, top
        self.dtype, self.generator = getattr(torch, dtype), torch.Generator(device)
        depth = spaces.Box(low, top, (3,), np.dtype(dtype))
        self.single_observation_space = spaces.Dict(depth=depth, age=spaces.Box(0, 9, (1,)))
        self.single_action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.generator.manual_seed(seed or 0)
        self.age = torch.zeros(self.num_envs, device=self.device)
        return self.show(), {}

    def step(self, actions):
        self.age = self.age + 1 + actions
        over, last = self.age > 5, self.show()
        self.age = self.age * ~over
        return self.show(), actions.float(), over, torch.zeros_like(over), {"final_obs": last}

    def show(self):
        share = torch.rand(self.num_envs, 3, generator=self.generator, device=self.device)
        return {"depth": (share * self.top).long().to(self.dtype), "age": self.age[:, None]}

    def state_dict(self):
        return {"age": self.age, "generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.age = state["age"]  # it counts on getting the tensor back on its device
        self.generator.set_state(state["generator"])


class Unloadable(Depths):
    def load_state_dict(self, state):
        raise ZeroDivisionError("the env's own mistake")


for env in (Depths, Unloadable):
    gym.register(f"{env.__name__}-v0", vector_entry_point=env)
