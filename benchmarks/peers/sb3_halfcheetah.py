"""Stable-Baselines3's SAC with the settings of `halfcheetah_sac`, for 100,000 steps.

Run it in an environment that has `sb3.txt` in it:

    python benchmarks/peers/sb3_halfcheetah.py SEED
"""

import sys

import gymnasium as gym
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

ENV = "HalfCheetah-v5"


def main(seed: int) -> None:
    torch.set_num_threads(1)
    model = stable_baselines3.SAC("MlpPolicy", ENV, learning_starts=10_000, seed=seed, device="cpu")
    model.learn(100_000)
    env = Monitor(gym.make(ENV))
    env.reset(seed=1000 + seed)
    mean, spread = evaluate_policy(model, env, n_eval_episodes=20)
    print(
        f"Stable-Baselines3 {stable_baselines3.__version__}, seed {seed}: {mean:.0f} ({spread:.0f})"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
