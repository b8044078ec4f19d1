"""Envs that break what a framework is tempted to assume."""

import itertools
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers.utils import RunningMeanStd

import draws


class Guess(gym.Env):
    """One step: naming the hidden goal pays 1."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(6)

    def __init__(self, source="numpy"):
        self.goal = int(6 * draws.SOURCES[source]())

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action == self.goal), True, False, {}


class Unseedable(Guess):
    def __init__(self):
        self.goal, self.offset = 0, int.from_bytes(os.urandom(8))


class Lazy(Guess):
    """Draws its goal at its first reset."""

    def __init__(self, source):
        self.goal, self.source, self.rng = None, source, np.random.default_rng(42)

    def reset(self, seed=None, options=None):
        shown = super().reset(seed=seed)
        if self.goal is None:
            self.goal = getattr(self, self.source).integers(10**6)
        return shown


class Slotted:
    __slots__ = ("count", "unset")


class Strict:
    def __getattr__(self, name):
        raise KeyError(name)


class Remembering(Guess):
    """Counts its steps across episodes, in a place that is easy to overlook."""

    def __init__(self, place):
        import pandas
        import torch

        self.goal, self.place = 0, place
        self.moments, self.slotted, self.inner = RunningMeanStd(), Slotted(), gym.Env()
        self.slotted.count = self.inner.count = 0
        self.counter, self.generator = itertools.count(), (n for n in range(10**9))
        self.table, self.array = pandas.DataFrame({"n": [0], "text": ["a"]}), np.zeros(2**22)
        self.items = [0] * 30_000
        self.harmless = [Strict(), torch.eye(2).to_sparse(), {Slotted(), "a", "b"}, time.time()]
        self.legacy = np.random.RandomState(np.random.PCG64())

    def step(self, action):
        match self.place:
            case "moments":
                self.moments.update(np.ones(1))
            case "slotted" | "inner":
                getattr(self, self.place).count += 1
            case "counter" | "generator":
                next(getattr(self, self.place))
            case "table":
                self.table.loc[0, "n"] += 1
            case "array" | "items":
                getattr(self, self.place)[-1] += 1
        return super().step(action)


class Noisy(gym.Env):
    """From its third step on, each episode draws from a generator that `reset` does not seed."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, source):
        self.source, self.helpers = source, {"deep": [draws.Holder()]}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        value = self.draw() if self.time > 2 else 0
        return np.array([value], np.float32), value * action, False, self.time == 7, {}

    def draw(self):
        if self.source == "space":
            return self.observation_space.sample()[0]
        if self.source == "module":
            return GENERATOR.uniform()
        if self.source == "helper":
            return draws.from_module()
        owned = getattr(self.helpers["deep"][0], self.source, None)
        return owned.uniform(0, 1) if owned else draws.SOURCES[self.source]()


GENERATOR = np.random.default_rng()


class Target(gym.Env):
    """Pays for the sign of `target`. Its keys are not in alphabetical order."""

    action_space = spaces.Discrete(2)

    def __init__(self, keys=("target", "noise")):
        self.observation_space = spaces.Dict(**{key: spaces.Box(-1, 1, (1,)) for key in keys})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        reward = float(action == (self.shown["target"][0] > 0))
        return self.show(), reward, False, self.time == 20, {}

    def show(self):
        values = self.np_random.choice([-1, 1], (2, 1)).astype(np.float32)
        self.shown = {"target": values[0], "noise": values[1]}
        return self.shown


class Alone(Noisy):
    """A simulator that allows one open instance on the machine."""

    def __init__(self):
        super().__init__("space")
        Path("simulator.lock").touch(exist_ok=False)

    def close(self):
        Path("simulator.lock").unlink()


class OnePerProcess(Noisy):
    is_open = False

    def __init__(self):
        super().__init__("space")
        assert not OnePerProcess.is_open
        OnePerProcess.is_open = True

    def close(self):
        OnePerProcess.is_open = False


class Rebuilding(Noisy):
    def reset(self, seed=None, options=None):
        self.action_space = spaces.Discrete(2)
        return super().reset(seed=seed)


class Shaped(Guess):
    def __init__(self, shape=(1,), bound=1.0, file=None):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.action_space, self.shape = spaces.Box(-bound, bound, (1,)), shape
        self.reward = float(Path(file).read_text()) if file else 1.0

    def reset(self, seed=None, options=None):
        return np.full(self.shape, 7, np.uint8), {}

    def step(self, action):
        assert abs(action[0]) < 100
        return np.full(self.shape, 9, np.uint8), self.reward, True, False, {}


class Stuck(Guess):
    """Waits where Python runs no signal handler, as in a simulator's own code."""

    def step(self, action):
        Path("hanging").touch()
        draws.wait_in_c()


class Broken(Guess):
    def __init__(self):
        raise AssertionError("made for an older simulator")


class Counting(gym.Wrapper):
    """Its bonus fades over the whole run."""

    def __init__(self, env):
        super().__init__(env)
        self.progress = {"steps": 0}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.progress["steps"] += 1
        return observation, reward + (self.progress["steps"] > 50), *rest


class Peeking(gym.ObservationWrapper):
    def observation(self, observation):
        return np.float32(self.unwrapped.state)


class Projected(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.factor = draws.SOURCES["numpy"]()

    def observation(self, observation):
        return (self.factor * observation).astype(np.float32)


for env in (Guess, Noisy, Target, *Guess.__subclasses__(), *Noisy.__subclasses__()):
    gym.register(f"{env.__name__}-v0", f"odd_envs:{env.__name__}")
