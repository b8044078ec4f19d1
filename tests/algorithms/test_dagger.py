"""A teacher's labels, and leaves that only a teacher or the critics see."""

import shutil

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import rlx
from rlx.config import registry
from rlx.errors import ConfigError

from helpers import (
    ALGOS,
    OFF_POLICY,
    SMALL,
    SMALL_CNN,
    assert_same_run,
    build,
    offline,
    record,
    result,
    toy,
    train,
    wrapper,
)

WALK = toy("Walk", continuous=True)
DAGGER = ["algo=dagger", *OFF_POLICY, "steps=60"]
PARTIAL = wrapper("rlx.envs.PartialState", indices="[1]")
PRIVILEGED = [PARTIAL, "spec.privileged=[state]"]
LABELLED = ["tasks=mixture", "tasks.label=true", "+variants={a:null,b:null}"]


def teacher(*more):
    return train(*ALGOS["ppo"], *WALK, "steps=48", "algo.lr=0.1", "normalization=running", *more)


def stored(run):
    run.train()
    return run.experience.buffer.read(np.arange(len(run.experience.buffer)))


def labels_of(source, steps, view):
    policy, labels = rlx.load_policy(source), []
    for seen, step_type in zip(steps.observation, steps.step_type, strict=True):
        if step_type == 0:
            policy.reset()
        labels.append(policy(view(seen).numpy()))
    return np.array(labels)


@pytest.mark.parametrize(
    ("of_teacher", "of_student", "view"),
    [
        ([], [], lambda seen: seen),
        (["network=gru"], [PARTIAL, "spec.exclude=[state]"], lambda seen: seen["state"]),
        (["wrapper.stack=2"], [*PRIVILEGED, "wrapper.stack=3"], lambda seen: seen["state"][1:]),
        ([], ["wrapper.stack=2", "network=gru", "batch=slices"], lambda seen: seen[1]),
    ],
    ids=["alike", "memory, partial state", "stacks", "a student with memory"],
)
def test_the_labels_are_the_teachers_and_the_actions_the_students(of_teacher, of_student, view):
    source = teacher(*of_teacher)
    steps = stored(build(*DAGGER, *WALK, f"teacher={source}", *of_student))
    np.testing.assert_allclose(steps.extras["label"], labels_of(source, steps, view), atol=1e-5)
    assert (steps.action == steps.extras["label"]).flatten().tolist() == [True] * 20 + [False] * 40


def test_a_teacher_with_a_queue_plans_anew_at_every_step():
    data = offline(record("toy_envs:Walk-v0", 3, 17, continuous=True))
    source = train(*data, "algo.chunk=4", "steps=10", "algo.lr=0.1")
    steps, policy = stored(build(*DAGGER, *WALK, f"teacher={source}")), rlx.load_policy(source)
    for seen, label in zip(steps.observation, steps.extras["label"], strict=True):
        policy.reset()
        np.testing.assert_allclose(label, policy(seen.numpy()), atol=1e-5)


def test_a_student_sees_pixels_where_its_teacher_saw_the_state():
    source = train(*ALGOS["dqn"], "steps=24")
    pixels = ["env.pixels=16", *SMALL_CNN, f"teacher={source}", *DAGGER, "steps=24"]
    with pytest.raises(ConfigError, match=r"add env.keep_state=true spec.exclude=\[state\]"):
        build(*pixels)
    steps = stored(run := build(*pixels, "env.keep_state=true", "spec.exclude=[state]"))
    wanted = labels_of(source, steps, lambda seen: seen["state"])
    assert steps.extras["label"].flatten().tolist() == wanted.tolist()
    assert rlx.load_policy(run.folder)({"pixels": np.zeros((16, 16, 3), np.uint8)}) in (0, 1)


@pytest.mark.slow
def test_it_resumes_and_repeats_without_its_teachers_folder(cli):
    source = teacher("network=gru")
    setting = *DAGGER, *WALK, f"teacher={source}", "algo.beta=0.5", "env.num_envs=2"
    run, whole = train(*setting, "steps=30"), train(*setting)
    shutil.rmtree(source)
    assert cli("resume", run, "steps=60").status == 0
    assert_same_run(run, whole)
    assert result(run)["exact"]
    assert cli("reproduce", whole).status == 0


@pytest.mark.slow
def test_a_sweep_keeps_one_copy_of_the_teacher(cli):
    setting = *SMALL, *DAGGER, *WALK, f"teacher={(source := teacher())}", "steps=24"
    assert cli("-m", *setting, "seed=0", "hydra.sweep.dir=sweep").status == 0
    shutil.rmtree(source)
    assert cli("resume", "sweep", "--add", "seed=1").status == 0
    assert result("sweep/1")["status"] == "finished"


@pytest.mark.parametrize(
    ("of_teacher", "of_student", "message"),
    [
        ([], ["teacher=null"], "Add teacher=RUN"),
        ([], ["teacher=nowhere"], "nowhere cannot be used"),
        ([], ["algo=sac"], "would ignore teacher. Use algo=dagger"),
        ([], ["env.kwargs.continuous=false"], "The teacher's actions are"),
        ([], ["network=gru"], "learns from sequences"),
        ([], ["batch=hindsight"], "cannot learn from batch=hindsight"),
        ([*LABELLED, "tasks.order=[a,b]"], [*LABELLED, "tasks.order=[b,a]"], "with tasks.order="),
        (["wrapper.stack=2"], [], "needs wrapper.stack=2"),
        (["env.action_repeat=2"], [], "trained with env.action_repeat=2"),
        ([wrapper("toy_envs.Scaled", factor=2)], [], "trained with wrapper.apply.w._target_"),
    ],
)
def test_a_teacher_that_would_mislabel_is_refused(of_teacher, of_student, message):
    with pytest.raises(ConfigError, match=message):
        build(*DAGGER, *WALK, f"teacher={teacher('steps=1', *of_teacher)}", *of_student)


@pytest.mark.parametrize("algo", sorted(registry.SHIPPED["algo"].keys() - {"dagger"}))
@pytest.mark.slow
def test_privileged_leaves_reach_the_critics_alone(algo):
    kind = registry.component("algo", algo)
    continuous = "bounded numbers" in kind.action_kinds
    setting = [*toy("Walk", continuous=continuous), *ALGOS.get(algo, ()), "normalization=running"]
    if kind.learns_from == "dataset":
        data = offline(record("toy_envs:Walk-v0", 2, 9, continuous=continuous))
        setting = [*data, f"algo={algo}", "normalization=dataset", "steps=2"]
    if not kind.takes_privileged:
        with pytest.raises(ConfigError, match="has no critic that takes spec.privileged"):
            build(*setting, *PRIVILEGED)
        return
    run = build("steps=24", *setting, *PRIVILEGED)
    run.train()
    for name, module in run.algorithm.named_modules():
        if type(module).__name__ == "Inputs":
            is_actor = "actor" in name
            assert module.paths == [("partial",), *[("state",)] * (not is_actor)], name
    assert rlx.load_policy(run.folder)({"partial": np.float32([0.5])}).shape == (1,)


def test_the_student_gets_its_teachers_layout():
    run = build(*DAGGER, *WALK, f"teacher={teacher('steps=1', 'seed=5')}", "seed=1")
    assert run.config["env"]["layout_seed"] == 5


def test_a_run_with_privileged_leaves_is_estimated_offline(cli):
    data = offline(record("toy_envs:Walk-v0", 2, 9, continuous=True))
    run = train(*data, "algo=iql", *PRIVILEGED, "steps=2")
    assert cli("eval", run, "--offline", "eval.offline_steps=2").status == 0


@pytest.mark.slow
def test_a_privileged_critic_learns_what_only_it_can_see():
    """A step's reward is the distance from zero, which the actor does not see."""
    setting = *ALGOS["td3"], *WALK, "algo.gamma=0", "algo.lr=0.01", "steps=400", "batch.size=64"

    def error(*hidden):
        steps = stored(run := build(*setting, "algo.gradient_steps=2", *hidden))
        with torch.no_grad():
            values = run.algorithm.critic.first(steps.observation, steps.action)
        return (values - steps.reward).square().mean()

    assert error(*PRIVILEGED) < 0.3 * error(PARTIAL, "spec.exclude=[state]")


@pytest.mark.parametrize("shared", ["algo.share_encoder=true", "network.share_encoder=true"])
def test_a_shared_encoder_cannot_be_privileged(shared):
    with pytest.raises(ConfigError, match=shared.replace("true", "false")):
        build(*WALK, *PRIVILEGED, shared)


@pytest.mark.slow
def test_the_exported_policy_needs_no_privileged_leaf(cli):
    run = teacher(*PRIVILEGED)
    assert cli("export", run, "--out", "policy.onnx").status == 0
    seen = np.float32([[0.5]])
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation.partial": seen})
    np.testing.assert_allclose(action[0], rlx.load_policy(run)({"partial": seen[0]}), atol=1e-5)


def test_angles_become_sines_and_cosines():
    env = rlx.envs.SineCosine(gym.make("CartPole-v1"), [2])
    np.testing.assert_allclose(env.observation([1, 2, np.pi / 6, 4]), [1, 2, 0.5, 4, 0.75**0.5])
    assert env.observation_space.high[[2, 4]].tolist() == [1, 1]
    with pytest.raises(ConfigError, match="places from 0 to 3"):
        rlx.envs.SineCosine(gym.make("CartPole-v1"), [4])
