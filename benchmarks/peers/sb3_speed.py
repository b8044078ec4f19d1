"""Stable-Baselines3's and SBX's side of benchmarks/speed. It prints the steady steps a second."""

import importlib
import json
import os
import runpy
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecFrameStack,
    VecNormalize,
)

AGENTS = {"ppo_spread": 3}  # Stable-Baselines3 counts a step for each, and rlx one for the game


def falling(start: float):
    return lambda share_left: start * share_left


def without_velocities(env: gym.Env) -> gym.Env:
    space = gym.spaces.Box(-5, 5, (2,))
    return gym.wrappers.TransformObservation(env, lambda seen: seen[[0, 2]], space)


def point_masses(count: int) -> VecEnv:
    """rlx's torch env, with the arrays and the list of infos that Stable-Baselines3 takes."""
    source = Path(__file__).parents[2] / "rlx/envs/native/point_mass.py"
    env = runpy.run_path(str(source))["PointMass"](count)

    class PointMasses(DummyVecEnv):
        def __init__(self) -> None:
            VecEnv.__init__(self, count, env.single_observation_space, env.single_action_space)

        def get_attr(self, *_):
            return [None] * count

        def reset(self):
            return env.reset(seed=0)[0].numpy()

        def step_wait(self):
            seen, reward, terminated, truncated, info = env.step(torch.from_numpy(self.actions))
            infos = [
                {"TimeLimit.truncated": True, "terminal_observation": last} if cut else {}
                for cut, last in zip(truncated.tolist(), info["final_obs"].numpy(), strict=True)
            ]
            return seen.numpy(), reward.numpy(), (terminated | truncated).numpy(), infos

    return PointMasses()


def spread() -> VecEnv:
    """One game, whose agents are the rows of a vector env, as in PettingZoo's tutorial."""
    import supersuit
    from mpe2 import simple_spread_v4

    agents = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    return supersuit.concat_vec_envs_v1(agents, 1, base_class="stable_baselines3")


def for_evaluation(training: VecEnv) -> VecEnv:
    """One env, as rlx has, with training's statistics frozen."""
    env = make_vec_env(training.get_attr("spec")[0].id)
    if isinstance(training, VecNormalize):
        env = VecNormalize(env, training=False, norm_reward=False)
        env.obs_rms = training.obs_rms
    return env


def cloning_rate(job: dict) -> float:
    """Stable-Baselines3 has no cloning, so its CNN policy is trained in a plain loop."""
    data, (first, last), rng = np.load(job["data"]), job["window"], np.random.default_rng(0)
    frames, actions = torch.from_numpy(data["o0"][:, 0]), torch.from_numpy(data["a0"])
    spaces = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(6)
    policy = ActorCriticCnnPolicy(*spaces, lambda _: 1e-3).to(job["device"])
    for update in range(last):
        if update == first:
            started = time.monotonic()
        rows = torch.from_numpy(rng.integers(3, len(actions), size=128))
        batch = frames[rows[:, None] + torch.arange(-3, 1)], actions[rows]
        loss = -policy.evaluate_actions(*(part.to(job["device"]) for part in batch))[1].mean()
        policy.optimizer.zero_grad()
        loss.backward()
        policy.optimizer.step()
    loss.item()  # waits for the GPU
    return (last - first) / (time.monotonic() - started)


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
    if name == "pendulum_ppo":
        envs = VecNormalize(make_vec_env("Pendulum-v1", 4), gamma=0.95)
        return library.PPO("MlpPolicy", envs, n_steps=512, gamma=0.95, learning_rate=falling(1e-3))
    if name == "ppo_spread":
        return library.PPO("MlpPolicy", spread(), n_steps=1024)
    if name == "ppo_lstm":
        from sb3_contrib import RecurrentPPO

        envs = make_vec_env("CartPole-v1", 8, wrapper_class=without_velocities)
        network = {"net_arch": [], "lstm_hidden_size": 64}
        return RecurrentPPO(
            "MlpLstmPolicy", envs, n_steps=32, batch_size=256, policy_kwargs=network
        )
    if name == "ppo_masks":
        from sb3_contrib import MaskablePPO
        from sb3_contrib.common.wrappers import ActionMasker

        def masked(env: gym.Env) -> gym.Env:
            return ActionMasker(env, lambda own: own.unwrapped.action_mask(own.unwrapped.s))

        return MaskablePPO(
            "MlpPolicy", make_vec_env("Taxi-v4", 8, wrapper_class=masked), n_steps=128
        )
    if name == "sac_hindsight":
        return library.SAC(
            "MultiInputPolicy",
            gym.make("gymnasium_robotics:PointMaze_UMaze-v3"),
            learning_starts=900,
            replay_buffer_class=library.HerReplayBuffer,
            policy_kwargs={"net_arch": [256, 256]},
        )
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
    if name == "cartpole_dqn":  # it has no double targets, which cost rlx a third forward pass
        return library.DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=falling(2.3e-3),
            batch_size=64,
            buffer_size=100_000,
            learning_starts=1000,
            n_steps=3,
            train_freq=256,
            gradient_steps=128,
            target_update_interval=256,
            exploration_fraction=0.16,
            exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [128, 128]},
        )
    if name == "sac_halfcheetah":
        network = {"net_arch": [256, 256]}
        return library.SAC(
            "MlpPolicy", "HalfCheetah-v5", learning_starts=900, policy_kwargs=network
        )
    if name == "qrdqn_cartpole":
        from sb3_contrib import QRDQN

        return QRDQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=5e-4,
            batch_size=64,
            learning_starts=1000,
            target_update_interval=1000,
            exploration_fraction=0.2,
            exploration_final_eps=0.05,
            policy_kwargs={"net_arch": [256, 256], "n_quantiles": 32},
        )
    if name == "tqc_halfcheetah":
        from sb3_contrib import TQC

        network = {"net_arch": [256, 256]}
        return TQC("MlpPolicy", "HalfCheetah-v5", learning_starts=900, policy_kwargs=network)
    if name == "td3_halfcheetah":
        network = {"net_arch": [256, 256]}
        return library.TD3(
            "MlpPolicy", "HalfCheetah-v5", learning_starts=900, policy_kwargs=network
        )
    if name == "ppo_pointmass":
        return library.PPO("MlpPolicy", point_masses(4096), n_steps=16, n_epochs=4, batch_size=8192)
    if name == "pendulum_sac":
        network = {"net_arch": [64, 64]}
        return library.SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, policy_kwargs=network)
    console = {"frameskip": 1, "repeat_action_probability": 0.25}
    vector = SubprocVecEnv if torch.cuda.is_available() else DummyVecEnv
    games = make_atari_env("ale_py:ALE/Pong-v5", 8, env_kwargs=console, vec_env_cls=vector)
    return library.PPO(
        "CnnPolicy",
        VecFrameStack(games, 4),
        n_steps=128,
        n_epochs=4,
        batch_size=256,
        learning_rate=falling(2.5e-4),
        clip_range=falling(0.1),
        ent_coef=0.01,
    )


def steady_rate(job: dict) -> float:
    in_jax = job["peer"] == "sbx"
    library = importlib.import_module("sbx" if in_jax else "stable_baselines3")
    model, (first, last), times = model_for(job["name"], library, in_jax), job["window"], []
    agents = AGENTS.get(job["name"], 1)

    def clock(*_: object) -> bool:
        if model.num_timesteps in (first * agents, last * agents):
            times.append(time.monotonic())
        return model.num_timesteps < last * agents

    model.learn(last * agents, callback=clock)
    if episodes := job.get("episodes"):
        evaluate_policy(model, for_evaluation(model.get_env()), episodes)
    return (last - first) / (times[1] - times[0])


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    if job["device"] == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(job["threads"])
    print(cloning_rate(job) if job["name"] == "bc_pong" else steady_rate(job))
