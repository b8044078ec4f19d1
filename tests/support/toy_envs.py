"""Small envs, each with one oddity."""

import copy
import os
import threading
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

VECTOR = spaces.Box(-1, 1, (3,))
OBSERVATIONS = {
    "cells": spaces.Box(0, 255, (7, 7, 3), np.uint8),
    "vector": VECTOR,
    "scalar": spaces.Box(-1, 1, ()),
    "float64": spaces.Box(-1, 1, (3,), np.float64),
    "float16": spaces.Box(-1, 1, (3,), np.float16),
    "uint16": spaces.Box(0, 9, (3,), np.uint16),
    "discrete": spaces.Discrete(4, start=-2),
    "grid": spaces.MultiDiscrete([[2, 3], [4, 5]]),
    "bits": spaces.MultiBinary((8, 8)),
    "tuple": spaces.Tuple([spaces.Discrete(3), VECTOR]),
    "nested": spaces.Dict(a=spaces.Dict(b=spaces.Dict(c=VECTOR), d=spaces.Discrete(2)), e=VECTOR),
    "odd_keys": spaces.Dict({"items": VECTOR, "a.b": VECTOR, "two words": spaces.Discrete(2)}),
    "channels_last": spaces.Box(0, 255, (40, 36, 3), np.uint8),
    "channels_first": spaces.Box(0, 255, (3, 12, 10), np.uint8),
    "image_and_vector": spaces.Dict(image=spaces.Box(0, 255, (9, 9), np.uint8), state=VECTOR),
    "cameras": spaces.Dict(
        front=spaces.Box(0, 255, (12, 10, 3), np.uint8),
        state=VECTOR,
        wrist=spaces.Box(0, 255, (9, 9), np.uint8),
    ),
    "unbounded_image": spaces.Box(-np.inf, np.inf, (3, 16, 16)),
    "text": spaces.Dict(mission=spaces.Text(8), state=VECTOR),
    "ragged": spaces.Dict(history=spaces.Sequence(VECTOR), state=VECTOR),
    "sequence": spaces.Sequence(VECTOR),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "grid": spaces.MultiDiscrete([[2], [2]]),
    "uneven": spaces.MultiDiscrete([2, 5], dtype=np.int32, start=[1, -2]),
    "bits": spaces.MultiBinary((2, 2)),
    "integers": spaces.Box(2, 4, (2,), np.int32),
    "box": spaces.Box(0, 10, (2,)),
    "scalar": spaces.Box(-1, 1, ()),
    "float64": spaces.Box(-0.1, 0.1, (2,), np.float64),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "dict": spaces.Dict(a=spaces.Discrete(2)),
}


class Spaces(gym.Env):
    """Shows random observations, and refuses an action outside its space or of another dtype."""

    received: ClassVar[list] = []

    def __init__(self, observation="vector", action="discrete"):
        self.observation_space = copy.deepcopy(OBSERVATIONS[observation])
        self.action_space = copy.deepcopy(ACTIONS[action])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        leaf, space = (
            (action["a"], self.action_space["a"])
            if isinstance(action, dict)
            else (action, self.action_space)
        )
        assert (leaf.dtype, leaf.shape) == (space.dtype, space.shape), leaf
        self.received.append(action)
        reward = np.float64(self.np_random.random())
        return self.observation_space.sample(), reward, reward < 0.15, False, {}


class Counter(gym.Env):
    """Shows its step count in one array that it reuses. Every reward is 1."""

    def __init__(self, length=3, terminates=False, truncates=True, continuous=False):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.length, self.ends = length, (terminates, truncates)
        self.count = np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        over = bool(self.count[0] >= self.length)
        return self.count, 1.0, over and self.ends[0], over and self.ends[1], {"success": over}


class Walk(gym.Env):
    """A noisy walk that is rewarded near zero. It cannot be pickled."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, continuous=False, length=17):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.continuous, self.length, self.lock = continuous, length, threading.Lock()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-1, 1), 0
        return self.show(), {}

    def step(self, action):
        push = action[0] if self.continuous else 2 * action - 1
        self.place += 0.3 * push + 0.02 * self.np_random.normal()
        self.time += 1
        return self.show(), -abs(self.place), abs(self.place) > 3, self.time >= self.length, {}

    def show(self):
        return np.array([self.place, self.time / self.length], np.float32)


class Unrepeatable(Walk):
    def reset(self, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(4)))


class Narrow(Walk):
    observation_space = spaces.Box(2, 3, (2,))


class GloballySeeded(Walk):
    def reset(self, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        self.place += 0.1 * np.random.randn()
        return super().step(action)


class Curriculum(Walk):
    """Remembers across episodes, and says so."""

    level = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level += 1
        self.place += self.level / 50
        return self.show(), {}

    def state_dict(self):
        return {"level": np.int64(self.level)}

    def load_state_dict(self, state):
        self.level = int(state["level"])


class Faulty(Walk):
    """Goes wrong at its `at`-th step."""

    steps = 0

    def __init__(self, fault, at=50):
        super().__init__()
        self.fault, self.at = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps != self.at:
            return observation, reward, *rest
        match self.fault:
            case "exit":
                os._exit(7)
            case "quit":
                raise SystemExit(0)
            case "killed":
                os.kill(os.getpid(), 9)
            case "raise":
                raise ZeroDivisionError("the env's own mistake")
            case "pipe":
                raise BrokenPipeError("the simulator has gone")
            case "old_api":
                return observation, reward, False, {}
            case "hang":
                Path("hanging").touch()
                time.sleep(600)
        observations = {"nan_observation": observation * np.nan, "shape": observation[:1]}
        rewards = {"infinite_reward": np.inf, "huge_reward": 3e38}
        return observations.get(self.fault, observation), rewards.get(self.fault, reward), *rest


class Gated(Walk):
    """From its `at`-th step on it crawls, until there is a file `gate_open`."""

    steps = 0

    def __init__(self, at):
        super().__init__()
        self.at = at

    def step(self, action):
        self.steps += 1
        if self.steps >= self.at and not Path("gate_open").exists():
            Path(f"at_gate_{os.getpid()}").touch()
            time.sleep(1)
        return super().step(action)

    def state_dict(self):
        return {}  # the count changes no result

    def load_state_dict(self, state):
        pass


class Cue(gym.Env):
    """Shows a sign at the start, and pays for naming it at the end."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1], np.float32), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return np.zeros(1, np.float32), float(over and action == self.cue), over, False, {}


class Catch(gym.Env):
    """A ball falls down a grid, shown as RGB frames. Catching it pays 1, and missing it -1."""

    SIDE, PIXELS = 6, 8
    observation_space = spaces.Box(0, 255, (SIDE * PIXELS, SIDE * PIXELS, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, self.np_random.integers(self.SIDE), self.SIDE // 2
        return self.show(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, np.clip(self.paddle + action - 1, 0, self.SIDE - 1)
        over = self.row == self.SIDE - 1
        return self.show(), over * (1.0 if self.paddle == self.column else -1.0), over, False, {}

    def show(self):
        grid = np.zeros((self.SIDE, self.SIDE, 3), np.uint8)
        grid[-1, self.paddle], grid[self.row, self.column] = (90, 200, 90), 255
        return grid.repeat(self.PIXELS, 0).repeat(self.PIXELS, 1)


class Scaled(gym.ObservationWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)

    def observation(self, observation):
        return observation * self.factor


for env in (Spaces, Counter, Cue, Catch, Walk, *Walk.__subclasses__()):
    gym.register(f"{env.__name__}-v0", f"toy_envs:{env.__name__}")
