"""Tiny envs whose right answers are known, for features that meet."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

SETTINGS = {"pay": 1.0}
NOTHING = np.zeros(1, np.float32)


class Lever(gym.Env):
    """Action 1 pays `sign`, and action 0 pays the opposite. `length=0` never ends."""

    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Discrete(2)

    def __init__(self, length=20, api_key=None, fails=False, seconds=0):
        self.seconds = seconds
        self.length, self.sign, self.api_key, self.fails = length, 1.0, api_key, fails

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return NOTHING, {}

    def step(self, action):
        if self.fails:
            raise RuntimeError(f"The server refused {self.api_key}")
        time.sleep(self.seconds)
        self.age += 1
        info = {"weight": 1000.0, "mine": 1000.0, "value": 3.0, "wave": [2, -7, 9, 1][self.age % 4]}
        info |= {"key_length": len(self.api_key or ""), "pulled": int(action)}
        return NOTHING, self.sign * (2 * int(action) - 1), self.age == self.length, False, info


class Gamble(Lever):
    """One step. Action 1 pays 5 a fifth of the time, and otherwise -5."""

    def step(self, action):
        return NOTHING, (5 if self.np_random.random() < 0.2 else -5) * int(action), True, False, {}


class Payer(Lever):
    """It pays what a dict says that all instances share, read in the way that `through` names."""

    settings = {"pay": 1.0}  # noqa: RUF012

    def __init__(self, through, defaults={"pay": 1.0}):  # noqa: B006
        super().__init__(length=1)
        self.through, self.module, self.defaults = through, SETTINGS, defaults

    def step(self, action):
        owners = {"class": Payer.settings, "global": SETTINGS}
        owner = owners.get(self.through) or getattr(self, self.through)
        return NOTHING, owner["pay"], True, False, {}


class Sized(Lever):
    def __init__(self, width=2.0):
        super().__init__(length=1)
        self.width, self.depth = width, 3
        self.half = width / 2
        self.area = np.square(self.half) * 4
        self.cells = list(range(self.depth))

    def step(self, action):
        return NOTHING, self.area, True, False, {}


class Relay(gym.Env):
    """A goal env that pays 1 within `radius`, and in that step shows the next goal already."""

    place = spaces.Box(-99, 99, (1,))
    observation_space = spaces.Dict(achieved_goal=place, desired_goal=place)
    action_space = spaces.Discrete(2)

    def __init__(self, goal=None, shrinks=False, cost=0.0):
        self.cost = cost
        self.fixed_goal, self.shrinks, self.radius = goal, shrinks, 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = NOTHING
        self.goal = np.float32([self.fixed_goal or 1])
        self.radius = self.np_random.choice([0.5, 1.5]) if self.shrinks else self.radius
        return self.show(), {}

    def step(self, action):
        self.at = self.at + np.float32(2 * action - 1)
        if (reward := float(self.compute_reward(self.at, self.goal, {}))) and not self.fixed_goal:
            self.goal = self.goal + 3
        return self.show(), reward - self.cost, False, False, {"radius": self.radius}

    def compute_reward(self, achieved, desired, info):
        return 1.0 * (np.abs(achieved - desired).sum(-1) < self.radius)

    def show(self):
        return {"achieved_goal": self.at, "desired_goal": self.goal}


class Walkers(VectorEnv):
    """Episodes of five steps. It resets as `does` says, whatever it `declares`."""

    single_observation_space, single_action_space = Lever.observation_space, Lever.action_space

    def __init__(
        self, num_envs, declares="NEXT_STEP", does="SAME_STEP", pay=1.0, rows=None, heeds=1
    ):
        self.num_envs, self.does, self.pay = rows or num_envs, does, pay
        self.heeds, self.metadata = heeds, {"autoreset_mode": AutoresetMode[declares]}

    def reset(self, *, seed=None, options=None):
        self.age, self.place = np.zeros((2, self.num_envs))
        return np.float32(self.place[:, None]), {}

    def step(self, actions):
        self.age, self.place = self.age + 1, self.place + 1 + self.heeds * actions
        ended = self.age == 5
        if self.does == "SAME_STEP":
            self.age[ended] = self.place[ended] = 0
        rewards = np.full(self.num_envs, self.pay)
        return np.float32(self.place[:, None]), rewards, ended, ended & False, {}


class Ages(gym.vector.VectorWrapper):
    """Written for next-step autoreset: it pays each step's number, by a count of its own."""

    def reset(self, **arguments):
        self.ages, self.ended = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        return self.env.reset(**arguments)

    def step(self, actions):
        observation, _, terminated, truncated, info = self.env.step(actions)
        self.ages, self.ended = np.where(self.ended, 0, self.ages + 1), terminated | truncated
        return observation, self.ages, terminated, truncated, info


def clipped():
    return gym.wrappers.ClipReward(Lever(), 0, 1)


for kind in (Lever, Gamble, Payer, Sized):
    gym.register(f"{kind.__name__}-v0", f"{__name__}:{kind.__name__}", disable_env_checker=True)
gym.register("Relay-v0", Relay, max_episode_steps=10)
gym.register("Walkers-v0", vector_entry_point=Walkers)
gym.register("Clipped-v0", f"{__name__}:clipped")
