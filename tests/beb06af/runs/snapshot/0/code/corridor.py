import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(-20, 20, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1)
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 2 * int(action) - 1
        return np.float32([self.place]), self.place, False, False, {"error": abs(self.place)}


gym.register("PinnedCorridor-v0", Corridor, max_episode_steps=10)
