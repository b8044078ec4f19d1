"""One task in every form: env k counts from 10 * k, in episodes of `lengths[k]` steps."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

SPACE = spaces.Dict(count=spaces.Box(0, 999, (1,)), other=spaces.Discrete(2))


class Single(gym.Env):
    """It pays its count times the action. Episodes of odd length terminate."""

    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, number, length):
        self.first, self.length = 10 * number, length

    def reset(self, seed=None, options=None):
        self.age = 0
        return self.show(), {}

    def step(self, action):
        self.age += 1
        over, odd = self.age == self.length, self.length % 2 == 1
        return (
            self.show(),
            self.age * int(action),
            over and odd,
            over and not odd,
            {"age": self.age},
        )

    def show(self):
        return {"count": np.array([self.first + self.age], np.float32), "other": self.age % 2}


def gymnasiums(num_envs, mode, lengths=(3, 4, 7), **_):
    makers = [lambda k=k: Single(k, lengths[k]) for k in range(num_envs)]
    return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode[mode])


class Forgetful(VectorEnv):
    """Written by hand. It reuses its arrays, and takes no reset mask unless it must."""

    def __init__(self, num_envs, mode="SAME_STEP", lengths=(3, 4, 7), tensors=False, fault=None):
        self.num_envs, self.tensors, self.fault = num_envs, tensors, fault
        self.metadata = {"autoreset_mode": AutoresetMode[mode]} if mode else {}
        self.single_observation_space, self.single_action_space = SPACE, spaces.Discrete(2)
        self.mode, self.lengths = mode, np.array(lengths[:num_envs])
        self.age, self.count = np.zeros(num_envs, int), np.zeros((num_envs, 1), np.float32)

    def reset(self, seed=None, options=None):
        masked = self.mode == "DISABLED" and options
        self.age[np.asarray(options["reset_mask"]) if masked else ...] = 0
        return self.show(), {}

    def step(self, actions):
        assert torch.is_tensor(actions) == self.tensors
        filler, info = self.age == self.lengths, {}
        assert self.mode == "NEXT_STEP" or not filler.any()
        self.age = np.where(filler, 0, self.age + 1)
        reward, over, odd = (
            self.age * np.asarray(actions),
            self.age == self.lengths,
            self.lengths % 2,
        )
        if self.fault == "nan" and self.num_envs > 1:
            reward = np.where(self.age == 6, np.nan, reward)
        if self.mode == "SAME_STEP":
            if self.fault != "no final":
                info["final_obs"] = {key: value * 1 for key, value in self.show().items()}
            self.age[over] = 0
        return self.show(), *map(self.given, (reward, over & (odd == 1), over & (odd == 0))), info

    def show(self):
        self.count[:, 0] = 10 * np.arange(self.num_envs) + self.age
        return {"count": self.given(self.count), "other": self.given(self.age % 2)}

    def given(self, array):
        return torch.from_numpy(array) if self.tensors else array


class Saving(Forgetful):
    def state_dict(self):
        return {"age": self.age}

    def load_state_dict(self, state):
        self.age = state["age"]


gym.register("Gymnasiums-v0", vector_entry_point=gymnasiums)
gym.register("Forgetful-v0", vector_entry_point=Forgetful)
gym.register("Saving-v0", entry_point=Saving)
