"""A dataset's policy is scored in the env as it was recorded, or not at all."""

import gymnasium as gym
import numpy as np
import pytest

import rlx

from helpers import (
    ALGOS,
    SMALL_CNN,
    build,
    episode,
    offline,
    paired,
    record,
    result,
    train,
    wrapper,
    write_minari,
)

KNOWN = "imports=[paired_envs]"


def first_frames(*overrides):
    with build(*overrides, "wrapper=atari", *SMALL_CNN).plan.task.evaluation_env() as env:
        return {env.reset(seed=seed)[1]["episode_frame_number"] for seed in range(12)}


@pytest.mark.slow
def test_atari_starts_differ_by_whole_steps_and_fire_as_the_recordings_did(cli):
    farama = offline(record("ALE/Pong-v5", 1, 3, repeat_action_probability=0.0))
    starts = first_frames(*farama)
    assert len(starts) > 3
    assert {frame % 4 for frame in starts} == {0}
    assert len({frame % 4 for frame in first_frames(*farama, "env.noop_unit=frame")}) > 1

    game = ["env=atari", "env.id=ALE/Breakout-v5", "env.fire_reset=true", "eval.max_steps=3"]
    run = train(*ALGOS["dqn"], *game, *SMALL_CNN, "steps=1")
    assert cli("collect", run, "--id", "mine/breakout-v0", "--episodes", 1).status == 0
    env = build(*offline("mine/breakout-v0"), "wrapper=atari", *SMALL_CNN).config["env"]
    assert env["fire_reset"] is True


def test_a_clone_is_scored_under_the_recordings_set(cli):
    keys = [*ALGOS["dqn"], *paired("Lever"), "algo.gamma=0", "algo.lr=0.03", "steps=200"]
    teachers = {}
    for name, sign in {"plus": 1.0, "minus": -1.0}.items():
        teachers[name] = train(*keys, f"env.set.sign={sign}")
        assert (
            cli("collect", teachers[name], "--id", f"lever/{name}-v0", "--episodes", 2).status == 0
        )
    clone = train(*offline("lever/minus-v0"), KNOWN, "algo.lr=0.1", "steps=20")
    assert result(clone)["eval"]["returns"] == result(teachers["minus"])["eval"]["returns"] == [20]
    assert rlx.load_env(clone).unwrapped.sign == -1

    both = [*offline("[lever/minus-v0,lever/plus-v0]"), KNOWN, "steps=1"]
    assert result(train(*both))["eval"] is None
    assert result(train(*both, "env.set.sign=1.0"))["eval"]


def test_an_env_that_lacks_the_recordings_wrapper_is_not_taken_for_it(capsys):
    steps = [episode(np.zeros((2, 3), np.float32), np.zeros((1, 1), np.float32))]
    wrapped = gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -1, 0)
    keys = [*offline(write_minari(steps, env=wrapped)), "steps=1"]
    assert result(train(*keys))["eval"] is None
    assert "add env.id=Pendulum-v1" in capsys.readouterr().err
    assert result(train(*keys, "env.id=Pendulum-v1"))["eval"]
    # This env's own maker wraps it.
    assert result(train(*offline(record("paired_envs:Clipped-v0", 2, 3)), "steps=1"))["eval"]


@pytest.mark.parametrize("choice", ["best_fraction=0.1", "min_return=1"])
@pytest.mark.slow
def test_the_offline_estimate_is_fitted_on_all_episodes(choice):
    gambles = record("paired_envs:Gamble-v0", 300, 1, act=lambda _: 1)
    truth = np.mean([float(each.reward.sum()) for each in rlx.datasets.read_episodes(gambles)])
    keys = ["eval.offline=true", "eval.offline_steps=300", "algo.lr=0.1", "steps=20"]
    run = train(*offline(gambles), f"dataset.{choice}", *keys)
    assert truth == pytest.approx(-3, abs=0.6)
    assert result(run)["offline"]["value"] == pytest.approx(truth, abs=0.3)


def test_a_time_limit_that_was_taken_off_stays_off(cli):
    keys = [*ALGOS["dqn"], *paired("Relay"), "steps=4", "eval.max_steps=25"]
    teacher = train(*keys, "env.kwargs.max_episode_steps=-1")
    assert cli("collect", teacher, "--id", "relay/long-v0", "--episodes", 2).status == 0
    clone = train(*offline("relay/long-v0"), KNOWN, "steps=1", "eval.max_steps=25")
    assert result(clone)["eval"]["lengths"] == [25]


def test_a_wrapper_that_ended_the_recorded_episodes_is_not_left_out(cli):
    brief = wrapper("gymnasium.wrappers.TimeLimit", max_episode_steps=2)
    teacher = train(*ALGOS["dqn"], *paired("Lever"), brief, "steps=4")
    assert cli("collect", teacher, "--id", "lever/brief-v0", "--episodes", 2).status == 0
    keys = [*offline("lever/brief-v0"), KNOWN, "steps=1"]
    assert result(train(*keys))["eval"] is None
    assert result(train(*keys, brief, "env.id=Lever-v0"))["eval"]["lengths"] == [2]
