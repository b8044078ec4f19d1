"""Stable-Baselines3's and SBX's side of benchmarks/speed. It prints the steady steps a second."""

import importlib
import json
import sys
import time

import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack


def falling(start: float):
    return lambda share_left: start * share_left


def model_for(name: str, library, in_jax: bool):
    if name in ("ppo_cartpole", "cartpole_ppo"):
        return library.PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", 8),
            n_steps=32,
            n_epochs=20,
            batch_size=256,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=falling(1e-3),
            clip_range=0.2 if in_jax else falling(0.2),  # SBX compiles again for each value
            policy_kwargs={"net_arch": [64, 64]},
        )
    if name == "ppo_halfcheetah":
        return library.PPO("MlpPolicy", "HalfCheetah-v5", policy_kwargs={"net_arch": [64, 64]})
    if name == "dqn_cartpole":
        return library.DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=2.3e-3,
            batch_size=64,
            buffer_size=100_000,
            learning_starts=1000,
            train_freq=256,
            gradient_steps=128,
            target_update_interval=256,
            exploration_fraction=0.16,
            exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]},
        )
    if name == "sac_halfcheetah":
        network = {"net_arch": [256, 256]}
        return library.SAC(
            "MlpPolicy", "HalfCheetah-v5", learning_starts=900, policy_kwargs=network
        )
    if name == "pendulum_sac":
        network = {"net_arch": [64, 64]}
        return library.SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, policy_kwargs=network)
    console = {"frameskip": 1, "repeat_action_probability": 0.25}
    return library.PPO(
        "CnnPolicy",
        VecFrameStack(make_atari_env("ale_py:ALE/Pong-v5", 8, env_kwargs=console), 4),
        n_steps=128,
        n_epochs=4,
        batch_size=256,
        learning_rate=falling(2.5e-4),
        clip_range=falling(0.1),
        ent_coef=0.01,
    )


def main(job: dict) -> None:
    torch.set_num_threads(job["threads"])
    in_jax = job["peer"] == "sbx"
    library = importlib.import_module("sbx" if in_jax else "stable_baselines3")
    model, (first, last), times = model_for(job["name"], library, in_jax), job["window"], []

    def clock(*_: object) -> bool:
        if model.num_timesteps in (first, last):
            times.append(time.monotonic())
        return model.num_timesteps < last

    model.learn(last, callback=clock)
    if episodes := job.get("episodes"):
        evaluate_policy(model, model.get_env(), episodes)
    print((last - first) / (times[1] - times[0]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
