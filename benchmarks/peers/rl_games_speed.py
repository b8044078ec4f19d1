"""rl_games' side of benchmarks/speed, on Gymnasium's batched CartPole. It prints steps a second."""

import json
import sys
import time

import gymnasium as gym
import torch
from rl_games.common import env_configurations, vecenv
from rl_games.common.algo_observer import AlgoObserver
from rl_games.common.ivecenv import IVecEnv
from rl_games.torch_runner import Runner

ENVS, ROLLOUT_STEPS = 256, 32


class CartPoles(IVecEnv):
    """Its filler steps count as steps, which favours rl_games a little."""

    def __init__(self, *_, **__) -> None:
        self.envs = gym.make_vec("CartPole-v1", ENVS)

    def reset(self):
        return self.envs.reset(seed=0)[0]

    def step(self, actions):
        observation, reward, terminated, truncated, _ = self.envs.step(actions)
        return observation, reward, terminated | truncated, {"time_outs": truncated}

    def get_env_info(self) -> dict:
        spaces = self.envs.single_observation_space, self.envs.single_action_space
        return dict(zip(("observation_space", "action_space"), spaces, strict=True))


class Clock(AlgoObserver):
    def __init__(self, first: int) -> None:
        self.first, self.readings = first, []

    def after_print_stats(self, frame: int, *_) -> None:
        if frame >= self.first:
            self.readings.append((frame, time.monotonic()))


def main(job: dict) -> None:
    (first, last), mlp = job["window"], {"units": [64, 64], "activation": "tanh"}
    network = {"name": "actor_critic", "separate": True, "space": {"discrete": None}}
    config = {
        "name": "cartpole",
        "env_name": "cartpoles",
        "device": "cpu",
        "num_actors": ENVS,
        "horizon_length": ROLLOUT_STEPS,
        "minibatch_size": 2048,
        "mini_epochs": 4,
        "max_epochs": last // (ENVS * ROLLOUT_STEPS),
        "learning_rate": 3e-4,
        "lr_schedule": None,
        "gamma": 0.99,
        "tau": 0.95,
        "e_clip": 0.2,
        "clip_value": False,
        "critic_coef": 1,
        "entropy_coef": 0.0,
        "grad_norm": 0.5,
        "truncate_grads": True,
        "normalize_advantage": True,
        "normalize_input": False,
        "reward_shaper": {},
        "print_stats": False,
        "save_best_after": last,
        "score_to_win": float("inf"),
    }
    vecenv.register("CARTPOLES", CartPoles)
    env_configurations.register("cartpoles", {"vecenv_type": "CARTPOLES"})
    runner = Runner(clock := Clock(first))
    runner.load(
        {
            "params": {
                "seed": 0,
                "algo": {"name": "a2c_discrete"},
                "model": {"name": "discrete_a2c"},
                "network": network | {"mlp": mlp | {"initializer": {"name": "default"}}},
                "config": config,
            }
        }
    )
    torch.set_num_threads(job["threads"])
    runner.run({"train": True})
    (first, started), (last, ended) = clock.readings[0], clock.readings[-1]
    print((last - first) / (ended - started))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
