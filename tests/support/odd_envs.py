"""Envs that break what a framework is tempted to assume."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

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


class Projected(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.factor = draws.SOURCES["numpy"]()

    def observation(self, observation):
        return (self.factor * observation).astype(np.float32)


for env in (Guess, Noisy, Target, *Guess.__subclasses__(), *Noisy.__subclasses__()):
    gym.register(f"{env.__name__}-v0", f"odd_envs:{env.__name__}")
