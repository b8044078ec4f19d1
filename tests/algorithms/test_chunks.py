"""Action chunks and the flow policy, on data whose right chunks are known."""

import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlx
from rlx.buffers.fixed import FixedBuffer
from rlx.config import registry
from rlx.errors import ConfigError
from rlx.evaluation.agent import Agent
from rlx.networks import FlowField

from helpers import (
    SMALL_CNN,
    assert_same_run,
    build,
    episode,
    needs_compiler,
    offline,
    record,
    result,
    train,
    write_minari,
)

FLOW = ["algo=flow", "algo.width=16", "algo.blocks=1", "algo.flow_steps=3"]
CHUNKS = ["algo.chunk=4", "algo.execute=3"]
WALK = ["imports=[toy_envs]", *CHUNKS]


def counting(lengths, terminated):
    """Step t of episode e shows (100e + t, 7), and its action is (100e + t + 1, 2)."""
    episodes = []
    for number, (length, ended) in enumerate(zip(lengths, terminated, strict=True)):
        place = 100.0 * number + np.arange(length + 1)
        seen, acted = (np.c_[x, np.full(len(x), y)] for x, y in ((place, 7), (place[1:], 2)))
        episodes.append(episode(np.float32(seen), np.float32(acted), terminated=ended))
    box = gym.spaces.Box(0, 1000, (2,))
    return offline(write_minari(episodes, observation_space=box, action_space=box))


@pytest.fixture
def walk():
    return [*offline(record("toy_envs:Walk-v0", 4, 17, continuous=True)), *WALK]


def test_every_step_begins_a_chunk_and_none_crosses_an_end():
    ends = [True, False, True, False]
    steps = build(*counting([5, 3, 1, 9], ends), "algo.validation=0", *CHUNKS).experience.buffer
    assert isinstance(steps, FixedBuffer)

    @given(st.integers(1, 12), st.permutations(range(4)))
    def check(length, order):
        some = steps.subset(np.array(order[:3]))
        some.gives_chunks_of = length
        batch = some.read(np.arange(len(some)))
        for seen, extras in zip(batch.observation[:, 0].tolist(), batch.extras, strict=True):
            last = seen // 100 * 100 + [5, 3, 1, 9][int(seen // 100)]
            wanted = seen + 1 + np.arange(length)
            assert extras["chunk"][:, 0].tolist() == np.minimum(wanted, last).tolist()
            assert extras["chunk_known"].tolist() == list((wanted <= last) | ends[int(seen // 100)])

    check()


@pytest.mark.parametrize("algo", [["algo=bc"], FLOW], ids=["bc", "flow"])
@pytest.mark.parametrize("stack", [1, 2])
def test_relative_chunks_hold_where_the_data_never_was(algo, stack):
    """The chunk is always 1, 2, 3, 4 ahead, and the fillers after a timeout do not count."""
    relative = ["algo.relative_to=observation", "algo.relative_indices=[0,null]"]
    setting = [*algo, *CHUNKS, *relative, f"wrapper.stack={stack}", "normalization=dataset"]
    run = build(*counting([9, 9], [False, False]), *setting, "steps=1", "algo.validation=0")
    run.train()
    policy = run.algorithm.policy
    np.testing.assert_allclose(policy.center[:, 0] * 500, [1, 2, 3, 4], atol=1e-3)
    np.testing.assert_allclose(policy.center[:, 1] * 500 + 500, 2, atol=1e-3)

    policy.spread.zero_()  # which leaves the mean chunk, whatever the network says
    agent = Agent(policy, run.plan.task.spec, stack)
    seen = [np.float32([[0, 7], [place, 7]])[-stack:].squeeze() for place in range(600, 700, 20)]
    played = [agent(each) for each in seen]
    np.testing.assert_allclose(played, [[x, 2] for x in (601, 602, 603, 661, 662)], atol=1e-2)


def test_the_flow_loss_against_worked_numbers():
    run = build(*counting([2], [False]), *FLOW, "algo.chunk=2", "algo.validation=0")
    batch = run.experience.buffer.read(np.array([0, 1]))
    batch.extras["chunk"] = torch.tensor([[[1000.0, 500], [0, 750]], [[750, 250], [0, 0]]])

    class Field:
        def velocity(self, chunk, time):
            return chunk + time[:, None, None]

    def actor(_):
        return Field()

    actor.encoder = None
    # The chunks are (1, 0), (-1, .5) and (.5, -.5), and the noise 1. The last step is not known.
    # At t = .5 the points are (1, .5), (0, .75); at t = 0, (1, 1).
    errors = [1.5 - 0, 1 + 1, 0.5 + 2, 1.25 + 0.5, 1 + 0.5, 1 + 1.5]
    loss = run.algorithm.error(actor, batch, torch.ones(2, 2, 2), torch.tensor([0.5, 0]))
    assert loss.item() == pytest.approx(np.mean(np.square(errors)))


def test_euler_steps_against_worked_numbers(monkeypatch):
    head = build(*counting([2], [False]), *FLOW, "algo.flow_steps=2").algorithm.policy.actor.head
    monkeypatch.setattr(FlowField, "velocity", lambda _, x, time: x + time[:, None, None])
    # 2 + (2 + 0) / 2 = 3, and 3 + (3 + .5) / 2.
    assert head(torch.zeros(1, 16)).carried(torch.full((1, 1, 1), 2.0)).item() == 4.75


def test_the_weights_that_act_are_the_running_average(walk):
    run = build(*walk, *FLOW, "steps=7", "algo.tau=0.7", "algo.lr=0.1", "algo.lr_final=null")
    flow, average = run.algorithm, 0
    for step, tau in enumerate([1, 10 / 11, 10 / 12, 10 / 13, 10 / 14, 0.7, 0.7], 1):
        flow.update(run.experience, step)
        average += tau * (flow.trained.actor.head.layers[0].weight.detach() - average)
        torch.testing.assert_close(flow.policy.actor.head.layers[0].weight, average)
    assert not torch.allclose(flow.trained.actor.head.layers[0].weight, average)


def test_init_from_goes_on_from_the_averaged_weights_and_their_units(walk):
    source = train(*walk, *FLOW, "steps=20")
    run = build(*walk, *FLOW, f"init_from={source}", "seed=1", "algo.lr=1e-12", "steps=3")
    run.train()
    wanted = rlx.load_policy(source).module.state_dict()
    for name, value in run.algorithm.policy.state_dict().items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(value, wanted[name])
    relative = ["algo.relative_to=observation", "algo.relative_indices=[0]"]
    with pytest.raises(ConfigError, match=r"add: algo.chunk=4 algo.relative_to=null"):
        build(*walk, *FLOW, f"init_from={source}", "algo.chunk=5", *relative)


@pytest.mark.parametrize(
    "setting",
    [
        [*FLOW, "wrapper.stack=2", "eval.stochastic=true"],
        [*FLOW, "network=gru", "network.memory=4", "batch=episodes", "batch.size=2"],
        ["network=lstm", "network.memory=4", "batch=slices", "batch.length=5"],
        pytest.param([*FLOW, "device.compile=true"], marks=[pytest.mark.slow, needs_compiler]),
        pytest.param(["device.compile=true"], marks=[pytest.mark.slow, needs_compiler]),
    ],
)
def test_they_resume_exactly(setting, walk, cli):
    setting = *walk, *setting, "algo.schedule_steps=9"
    run = train(*setting, "steps=4")
    assert cli("resume", run, "steps=9").status == 0
    assert_same_run(run, train(*setting, "steps=9"))
    assert result(run)["exact"]


@pytest.mark.slow
@needs_compiler
def test_a_compiled_flow_learns_what_an_eager_one_does(walk):
    runs = [train(*walk, *FLOW, "steps=20", f"device.compile={x}") for x in ("true", "false")]
    one, other = (dict(rlx.load_policy(run).module.named_parameters()) for run in runs)
    torch.testing.assert_close(one, other, atol=1e-4, rtol=0)


def test_chunks_of_choices_play_what_needs_a_plan():
    """The cue is gone when it must be named. One chunk from the first step has the answer."""
    cues = []

    def remembering(seen):
        cues.extend(seen[seen != 0])
        return np.int64(cues[-1] > 0)

    data = offline(record("toy_envs:Cue-v0", 20, 4, act=remembering))
    setting = *data, "algo.chunk=4", "steps=60", "algo.lr=0.03", "eval.episodes=20"
    assert result(train(*setting))["eval"]["return_mean"] == 1
    assert result(train(*setting, "algo.execute=2"))["eval"]["return_mean"] < 0.8


@pytest.mark.slow
def test_a_flow_draws_either_of_two_actions_where_bc_takes_their_mean():
    sides = np.float32(np.random.default_rng(0).choice([-0.8, 0.8], (200, 1)))
    box = gym.spaces.Box(-1, 1, (1,))
    episodes = [episode(np.zeros((201, 1), np.float32), sides)]
    data = offline(write_minari(episodes, observation_space=box, action_space=box))
    setting = *data, "steps=400", "batch.size=64", "algo.lr=0.01", "algo.chunk=1"
    flow = rlx.load_policy(train(*setting, *FLOW, "algo.flow_steps=10"))
    drawn = np.array([flow(np.zeros(1, np.float32)) for _ in range(100)])
    assert min((drawn > 0.5).mean(), (drawn < -0.5).mean()) > 0.3
    assert (abs(drawn) > 0.5).mean() > 0.85
    assert abs(rlx.load_policy(train(*setting))(np.zeros(1, np.float32))) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("algo", [["algo=bc"], FLOW], ids=["bc", "flow"])
def test_load_policy_collect_and_onnx_act_alike(algo, walk, cli):
    relative = ["algo.relative_to=observation", "algo.relative_indices=[0]"]
    run, name = train(*walk, *algo, *relative, "steps=20"), f"test/{Path.cwd().name[-9:]}-v0"
    assert cli("export", run, "--out", "policy.onnx").status == 0
    assert cli("collect", run, "--id", name, "--episodes", "2").status == 0
    session, policy = onnxruntime.InferenceSession("policy.onnx"), rlx.load_policy(run)
    for played in minari.load_dataset(name):
        policy.reset()
        carry = {key: x.numpy() for key, x in policy.module.initial_carry(1).items()}
        for seen, action in zip(played.observations, played.actions, strict=False):
            np.testing.assert_array_equal(policy(seen), action)
            exported, *following = session.run(None, {"observation": seen[None], **carry})
            np.testing.assert_allclose(exported[0], action, atol=1e-5)
            carry = dict(zip(carry, following, strict=True))


class Calm(rlx.Addon):
    def loss(self, batch):
        return 100 * self.policy(batch.observation).mode().square().mean()


class Mirror(rlx.Addon):
    def batch(self, batch):
        batch.action.neg_()
        return batch


def test_an_addon_trains_a_flow_and_must_not_forget_its_chunks(walk, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.SHIPPED})
    rlx.register("addon", "calm", Calm)
    rlx.register("addon", "mirror", Mirror)
    runs = [train(*walk, *FLOW, "steps=30", "algo.lr=0.01", f"addons=[{x}]") for x in ("", "calm")]
    free, calm = (rlx.load_policy(run).module(torch.ones(1, 2)).mode().norm() for run in runs)
    assert calm < 0.3 * free
    with pytest.raises(ConfigError, match=r"learns from batch.extras\['chunk'\]"):
        train(*walk, "steps=1", "addons=[mirror]")


def test_eval_tries_another_way_to_play_the_same_weights(walk, cli):
    runs = [train(*walk, *FLOW, "steps=3", f"algo.execute={n}") for n in (3, 1)]
    scored = json.loads(cli("eval", runs[0], "algo.execute=1", "--json").out)["returns"]
    assert result(runs[0])["eval"]["returns"] != scored == result(runs[1])["eval"]["returns"]


def test_scores_do_not_depend_on_the_episodes_played_beside(walk):
    runs = [train(*walk, *FLOW, "steps=3", "eval.episodes=4", f"eval.num_envs={n}") for n in (1, 3)]
    np.testing.assert_allclose(*(result(run)["eval"]["returns"] for run in runs), rtol=1e-5)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("algo.execute=5", "must not be more than algo.chunk=4"),
        ("algo.chunk=1", "needs an algo.chunk of at least"),
        ("algo.relative_to=obs", "Choose from: observation"),
        ("algo.relative_to=observation", "has 2 numbers, and an action has 1"),
        ("algo.relative_to=observation algo.relative_indices=[2]", "counted from 0"),
        ("algo.relative_indices=[0]", "needs algo.relative_to"),
    ],
)
def test_mistakes_are_refused(setting, message, walk):
    with pytest.raises(ConfigError, match=message):
        build(*walk, *setting.split())


def test_a_flow_takes_images_with_augmentation():
    frames = np.random.default_rng(0).integers(256, size=(7, 40, 40, 3), dtype=np.uint8)
    spaces = {
        "observation_space": gym.spaces.Box(0, 255, (40, 40, 3), np.uint8),
        "action_space": gym.spaces.Box(-np.inf, np.inf, (2,)),
    }
    data = offline(write_minari([episode(frames, np.ones((6, 2), np.float32))], **spaces))
    run = train(*data, *FLOW, *SMALL_CNN, "augment=shift", "wrapper.stack=2", "steps=2")
    np.testing.assert_allclose(rlx.load_policy(run)(frames[:2]), 1, atol=0.1)
