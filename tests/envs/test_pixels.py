"""`env.action_repeat` and `env.pixels`."""

import shutil

import cv2
import gymnasium as gym
import numpy as np
import pytest

import rlx

from helpers import ALGOS, SMALL, SMALL_CNN, assert_same_run, metrics, offline, result, toy, train

PIXELS = [
    *ALGOS["sac"],
    *SMALL_CNN,
    "env.id=Pendulum-v1",
    "env.pixels=16",
    "env.action_repeat=3",
    "env.kwargs.max_episode_steps=5",
]


def test_rewards_are_summed_and_a_repeat_ends_with_the_episode():
    run = train(*toy("Counter", length=7), "env.action_repeat=3", "steps=6")
    assert (result(run)["eval"]["returns"], result(run)["eval"]["lengths"]) == ([7], [3])
    assert (metrics(run)[0]["train/return"], metrics(run)[0]["train/length"]) == (7, 3)


def test_the_observation_is_the_frame_after_the_last_repeat():
    run = train(*PIXELS, "env.set.l=0.5", "steps=1", "eval.video=true")
    env, plain = rlx.load_env(run), gym.make("Pendulum-v1", render_mode="rgb_array")
    plain.unwrapped.l = 0.5
    for each in (env, plain):
        each.reset(seed=3)
    seen, reward, *_ = env.step(np.float32([1]))
    assert reward == pytest.approx(sum(plain.step(np.float32([1]))[1] for _ in range(3)))
    assert np.array_equal(seen, cv2.resize(plain.render(), (16, 16), interpolation=cv2.INTER_AREA))
    assert (result(run)["eval"]["lengths"], (run / "videos/step_1.mp4").exists()) == ([5], True)


def test_it_resumes_exactly(cli):
    run = train(*PIXELS, "steps=28", "checkpoint.every=22")
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 22).status == 0
    assert_same_run("resumed", run)


def test_a_clone_is_scored_in_the_env_of_its_recording(cli):
    assert (
        cli("collect", train(*PIXELS, "steps=1"), "--id", "test/pixels-v0", "--episodes", 2).status
        == 0
    )
    clone = train(*offline("test/pixels-v0"), *SMALL_CNN, "steps=1")
    env = rlx.load_env(clone)
    assert (env.observation_space.shape, result(clone)["eval"]["lengths"]) == ((16, 16, 3), [5])
    env.reset(seed=0)
    env.step(np.float32([0]))
    assert env.get_wrapper_attr("_elapsed_steps") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*toy("Counter"), "env.pixels=16"], "cannot render, as env.pixels needs"),
        (["env.vector=native", "env.action_repeat=2"], "need single envs"),
        ([*toy("Counter"), "env.action_repeat=2", "eval.info_keys=[success:sum]"], "would miss"),
    ],
)
def test_mistakes_are_refused(arguments, message, cli):
    done = cli("check", *SMALL, *arguments)
    assert (done.status, message in done.err) == (2, True), done.err
