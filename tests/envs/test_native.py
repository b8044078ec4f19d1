"""An env's own batched form gives the steps that single envs give, however it resets."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import rlx
from rlx.envs.vector import backlog
from rlx.run.experience.device_store import DeviceStore

from batched_envs import Single
from helpers import ALGOS, QUIET, SMALL, assert_same_run, build, metrics, result, train, wrapper

MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED"]
FORMS = [("Gymnasiums", False), ("Saving", False), ("Saving", True)]
PPO = [*ALGOS["ppo"], "algo.schedule_steps=9"]
DQN = [*ALGOS["dqn"], "algo.schedule_steps=9", "algo.epsilon_steps=9"]


def native(name, **kwargs):
    keys = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return [f"env.id=batched_envs:{name}-v0", "env.vector=native", "env.num_envs=3", *keys]


def assert_as_single_envs_give(steps, lengths=(3, 4, 7)):
    """`steps` has the shape (time, envs), from the start of the run."""
    for number, length in enumerate(lengths):
        env = Single(number, length)
        seen = env.reset()[0]
        for step in steps[:, number].to_list():
            following, *outcome, _ = env.step(step["action"])
            assert step["observation"]["count"].ravel()[-1] == seen["count"]
            assert step["next_observation"]["count"].ravel()[-1] == following["count"]
            assert [step[name] for name in ("reward", "terminated", "truncated")] == outcome
            seen = env.reset()[0] if any(outcome[1:]) else following


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "tensors"), FORMS)
@pytest.mark.slow
def test_no_filler_step_is_stored_or_counted(name, tensors, mode):
    env = native(name, mode=mode, tensors=tensors)
    replay = build(*DQN, *env, "steps=90", "wrapper.stack=2")
    assert replay.train()["eval"]["lengths"] == [3]
    assert_as_single_envs_give(replay.experience.buffer.latest(30))

    run = build(*PPO, *env, "steps=72")
    run.train()
    assert isinstance(run.experience.store, DeviceStore) == (tensors and mode != "NEXT_STEP")
    assert_as_single_envs_give(run.experience.rollout())
    same = train(*PPO, *native(name, mode=mode, tensors=tensors, lengths="[3,3,3]"), "steps=72")
    assert metrics(same)[0]["train/length"] == 3


def test_what_is_acted_on_ahead_of_the_buffer_is_what_it_stores():
    run = build(*DQN, *native("Saving", mode="NEXT_STEP"), "steps=90", "wrapper.stack=3")
    act = run.algorithm.act
    run.algorithm.act = lambda seen, step: (act(seen, step)[0], {"shown": seen["count"]})
    run.train()
    shown = run.experience.buffer.latest(30)
    assert torch.equal(shown.extras["shown"], shown.observation["count"])


def test_an_env_that_runs_far_ahead_is_cut_as_by_a_timeout(monkeypatch):
    monkeypatch.setattr(backlog, "MOST_AHEAD", 4)
    run = build(*DQN, *native("Saving", mode="NEXT_STEP", lengths="[1,9,99]"), "steps=99")
    run.train()
    steps = run.experience.buffer.latest(33)
    assert torch.equal(steps.next_observation["count"], steps.observation["count"] + 1)
    assert steps.truncated[:, 2].any()
    assert "steps ahead" in (run.folder / "run.log").read_text()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("algo", [PPO, DQN], ids=["ppo", "dqn"])
def test_an_env_with_a_state_dict_resumes_exactly(algo, tensors, mode, cli):
    setting = [*algo, *native("Saving", mode=mode, tensors=tensors), "normalization=running"]
    run = train(*setting, "steps=99")
    assert cli("resume", run, "steps=150").status == 0
    assert_same_run(run, train(*setting, "steps=150"))


@pytest.mark.parametrize("tensors", [False, True])
def test_one_without_says_so(tensors, cli):
    run = train(*PPO, *native("Forgetful", tensors=tensors), "steps=99")
    assert "Forgetful has no state_dict" in cli("resume", run, "steps=150").err
    assert (result(run)["status"], result(run)["exact"]) == ("finished", False)


@pytest.mark.parametrize("env", ["batched_envs:Saving-v0", "rlx/PointMass-v0"])
def test_an_env_that_is_only_a_batch_works_in_every_command(env, cli):
    setting = [*SMALL, *PPO, f"env.id={env}", "steps=24", "eval.max_steps=99"]
    assert cli("check", *setting).status == 0
    run = train(*setting)
    assert json.loads(cli("eval", run, "--json").out) == result(run)["eval"]
    single = rlx.load_env(run)
    assert rlx.load_policy(run)(single.reset(seed=0)[0]) in single.action_space
    assert cli("collect", run, "--id", f"native/{run.name}-v0", "--episodes", 2).status == 0


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize(
    ("fault", "named"), [("nan", "reward has the value nan"), ("no final", "final_obs")]
)
def test_bad_data_stops_the_run(fault, named, tensors, cli):
    done = cli(*SMALL, *PPO, *native("Saving", fault=f"'{fault}'", tensors=tensors), "steps=72")
    assert (done.status, named in done.err) == (1, True), done.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (native("Saving", mode="null"), "must say how it resets"),
        (native("Saving", typo=1), "typo"),
        ([*native("Saving"), "env.vector=async"], "exists only as a batch"),
        (["env.vector=native", "env.id=Pendulum-v1"], "has no batched form"),
        (["env.vector=native", wrapper("gymnasium.wrappers.ClipReward")], "wraps single envs"),
        (["env.vector=native", wrapper("gymnasium.wrappers.vector.NormalizeReward")], "statistics"),
        (["env=atari", "env.vector=native", "eval.video=true"], "eval.video=false"),
        (["env=atari", "env.vector=native", "env.kwargs.stack_num=4"], "stack_num"),
    ],
)
def test_a_mistake_is_refused(keys, message, cli):
    done = cli(*SMALL, *keys)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_resume_cannot_change_to_another_implementation(cli):
    done = cli("resume", train("steps=1"), "env.vector=native")
    assert (done.status, "from sync to native" in done.err) == (2, True)


ENVPOOL = pytest.param(
    "envpool:CartPole-v1", marks=pytest.mark.skipif(not find_spec("envpool"), reason="no EnvPool")
)


@pytest.mark.parametrize("env", ["CartPole-v1", ENVPOOL])
def test_cartpole_as_a_batch(env):
    doubled = wrapper("gymnasium.wrappers.vector.ClipReward", min_reward=2)
    keys = [f"env.id={env}", "env.vector=native", "env.kwargs.max_episode_steps=15", doubled]
    keys = [*DQN, *keys, "env.num_envs=8", "steps=400", "buffer.capacity=400"]
    run = build(*keys)
    assert run.train() == build(*keys).train()
    steps = run.experience.buffer.latest(50)
    assert (steps.reward == 2).all()
    assert min(steps.terminated.sum(), steps.truncated.sum()) > 0
    place, speed = steps.observation[..., 0], steps.observation[..., 1]
    assert np.allclose(steps.next_observation[..., 0], place + 0.02 * speed, atol=1e-6)
    assert (steps.observation[1:][(steps.terminated | steps.truncated)[:-1]].abs() <= 0.05).all()


@pytest.mark.slow
def test_the_example_in_torch_learns_and_resumes_exactly(cli):
    setting = ["+experiment=pointmass_ppo", *QUIET, "algo.schedule_steps=9", "eval.episodes=20"]
    whole = rlx.build(rlx.compose([*setting, "steps=300_000"]))
    assert whole.train()["eval"]["return_mean"] > -8  # standing still scores -38
    assert cli(*setting, "steps=100_000", "hydra.run.dir=run").status == 0
    assert cli("resume", "run", "steps=300_000").status == 0
    assert_same_run("run", whole.folder)
