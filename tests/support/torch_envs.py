"""Envs in torch, written as a user might."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rlx.envs import CompilableEnv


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


class Climb(CompilableEnv):
    """Counts up by 1 + action from a random start below 1, and pays the count that it reaches.

    An episode terminates from 5 on, and is cut off after `limit` steps. `fault` spoils a step.
    """

    def __init__(self, num_envs, device="cpu", limit=4, fault=None, continuous=False):
        self.num_envs, self.device, self.limit, self.fault = num_envs, device, limit, fault
        self.single_observation_space = spaces.Box(0, 9, (1,))
        self.single_action_space = spaces.Box(0, 1, ()) if continuous else spaces.Discrete(2)
        self.generator, self.calls = torch.Generator(device), 0

    def reset(self, seed=None, options=None):
        self.generator.manual_seed(seed or 0)
        self.count, self.age = self.draw(), torch.zeros(self.num_envs, device=self.device)
        return self.count[:, None], {}

    def draw(self):
        return torch.randint(4, (self.num_envs,), generator=self.generator, device=self.device) / 4

    def step_with(self, actions, drawn):
        reached, age = self.count + 1 + actions, self.age + 1
        if self.fault == "reads a value" and reached.max() > 100:
            raise OverflowError
        if self.fault == "counts in Python":
            self.calls += 1
        reward = torch.where(age == 2, torch.nan, reached) if self.fault == "nan" else reached
        terminated, truncated = reached >= 5, age >= self.limit
        ended = terminated | truncated
        self.count, self.age = torch.where(ended, drawn, reached), age * ~ended
        info = {} if self.fault == "no final" else {"final_obs": reached[:, None]}
        seen = self.count if self.fault == "shape" and self.num_envs > 1 else self.count[:, None]
        return seen, reward, terminated, truncated, info

    def state_dict(self):
        return {"count": self.count, "age": self.age, "generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.count, self.age = state["count"], state["age"]
        self.generator.set_state(state["generator"])


class DoubledClimb(Climb):
    def step(self, actions):
        seen, reward, *rest = super().step(actions)
        return seen, 2 * reward, *rest


for env in (Depths, Unloadable, Climb, DoubledClimb):
    gym.register(f"{env.__name__}-v0", vector_entry_point=env)
