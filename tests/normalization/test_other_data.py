"""Statistics must have seen the data that they scale."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlx

from helpers import ALGOS, assert_same_run, build, episode, offline, paired, train, write_minari
from paired_envs import Lever

RUNNING = [*ALGOS["dqn"], "normalization=running", "steps=60"]


@pytest.fixture(scope="module")
def thermostat():
    """The second column is always 20."""
    rng, box = np.random.default_rng(0), gym.spaces.Box(-99, 99, (2,))
    seen = np.stack([rng.normal(size=51), np.full(51, 20.0)], 1).astype(np.float32)
    episodes = [episode(seen, np.tanh(seen[:-1, :1]))] * 2
    return write_minari(episodes, observation_space=box, action_space=gym.spaces.Box(-1, 1, (1,)))


def test_a_column_that_never_varied_changes_no_action(thermostat):
    policy = rlx.load_policy(train(*offline(thermostat), "normalization=dataset", "steps=20"))
    actions = [policy(np.float32([0.3, reading])) for reading in (20.0, 20.001, 25.0)]
    assert actions[0] == actions[1] == actions[2] != policy(np.float32([-1, 20.0]))


def test_training_on_other_data_can_learn_from_that_column(thermostat):
    keys = [*offline(thermostat), "normalization=dataset", "steps=2"]
    normalizer = rlx.load_policy(train(*keys, f"init_from={train(*keys)}")).module.normalizer
    assert normalizer(torch.tensor([[0.0, 20.5]]))[0, 1] == 0.5


def test_relabelled_goals_are_told_apart_though_the_envs_own_is_fixed(cli):
    keys = [*RUNNING, *paired("Relay", goal=50), "batch=hindsight", "algo.epsilon_steps=9"]
    run = build(*keys, "algo.schedule_steps=9")
    run.train()
    seen = run.experience.sample(8).observation
    goals, scaled = (x["desired_goal"] for x in (seen, run.algorithm.policy.normalizer(seen)))
    assert len(scaled.unique()) == len(goals.unique()) > 3
    assert scaled.abs().max() < 5
    stopped = train(*keys, "algo.schedule_steps=9", "steps=40")
    assert cli("resume", stopped, "steps=60").status == 0
    assert_same_run(stopped, run.folder)


@pytest.mark.parametrize("online_reward", [0.0, 0.001])
def test_a_datasets_rewards_and_states_stay_apart_beside_poorer_online_ones(online_reward):
    seen, rewards = np.float32([[-3], [5], [9]]), np.array([0.1, 1.0])
    prior = write_minari([episode(seen, np.array([0, 1]), rewards)], env=Lever())
    keys = ["dataset=minari", f"dataset.id={prior}", "batch.offline_share=0.5"]
    run = build(*RUNNING, *paired("Lever"), f"env.set.sign={online_reward}", *keys)
    run.train()
    normalizer = run.algorithm.policy.normalizer
    small, large = normalizer.reward(torch.tensor(rewards)).tolist()
    assert large == pytest.approx(10 * small)
    assert 1 <= large <= 10
    assert normalizer(torch.from_numpy(seen)).abs().max() < 4


def test_rewards_stay_apart_where_returns_hardly_vary():
    offset = "wrapper.apply.w={_target_:gymnasium.wrappers.ClipReward,min_reward:0.98}"
    run = build(*RUNNING, *paired("Lever", length=1), offset)
    run.train()
    scaled = run.algorithm.policy.normalizer.reward(torch.tensor([0.98, 1.0]))
    assert scaled.tolist() == pytest.approx([9.8, 10])
