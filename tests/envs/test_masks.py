"""`Doors` asserts at every step that the action is legal."""

import math
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import tensor

import rlx
from rlx.networks import ActionValues, Categorical

from helpers import (
    ALGOS,
    SMALL,
    build,
    episode,
    offline,
    research,
    result,
    train,
    wrapper,
    write_minari,
)
from research_envs import Doors

SOURCES = {
    "info": [*research("Doors"), "spec.action_mask=info.legal.now"],
    "method": [*research("Doors"), "spec.action_mask=action_masks"],
    "observation": [*research("Doors", shown=True), "spec.action_mask=observation.open"],
}
INFO, PPO, DQN = SOURCES["info"], ALGOS["ppo"], ALGOS["dqn"]
NATIVE = [*SOURCES["observation"], "env.vector=native", "env.num_envs=2"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("algo", ["ppo", "dqn", "pqn"])
def test_no_forbidden_action_reaches_the_env(algo, source, cli):
    setting = [*ALGOS[algo], *SOURCES[source], "steps=96", "env.num_envs=2", "eval.epsilon=0.5"]
    assert result(train(*setting, "normalization=running"))["status"] == "finished"
    assert cli("check", *SMALL, *setting).status == 0


@pytest.mark.parametrize(
    "setting",
    [
        [*PPO, *INFO, "env.kwargs.several=true"],
        [*PPO, *SOURCES["method"], "env.kwargs.several=true", "wrapper.stack=3"],
        [*DQN, *INFO, "wrapper.stack=2", "batch=nstep", "env.kwargs.ends=false"],
        [*DQN, *NATIVE, "env.kwargs.mode=NEXT_STEP"],
        [*PPO, *NATIVE, "network=gru"],
    ],
)
def test_with_other_features(setting):
    assert result(train(*setting, "steps=96", "eval.epsilon=0.5"))["status"] == "finished"


def test_a_masked_distribution():
    legal = tensor([[[True, False, True]]])
    masked = Categorical(tensor([[[0.1, 0.6, 0.3]]]).log()).masked(legal)
    assert masked.log_probs.exp().flatten().tolist() == pytest.approx([0.25, 0, 0.75])
    assert masked.entropy().item() == pytest.approx(0.25 * math.log(4) + 0.75 * math.log(4 / 3))
    assert ActionValues(tensor([[-3e9, 5.0, -2e9]])).masked(legal).mode().item() == 2


@pytest.mark.parametrize("double", [True, False])
def test_the_target_bootstraps_from_legal_actions(double):
    run = build(*DQN, *INFO, "env.kwargs.ends=false", "steps=19", f"algo.double={double}")
    run.train()
    dqn, steps = run.algorithm, run.experience.buffer.read(np.arange(19))
    for head in (dqn.policy.actor.head, dqn.target.head):
        head.values.weight.data.zero_()
        head.values.bias.data.copy_(tensor([10.0, 20, 30, 40]))
    best = (steps.next_observation["action_mask"] * tensor([10, 20, 30, 40])).amax(1)
    errors = 10 * steps.action - (steps.reward + 0.99 * best)
    assert best.min() < 40
    assert dqn.loss(steps)[1]["train/td_error"].item() == pytest.approx(errors.abs().mean())


def test_random_actions_are_uniform_among_the_legal_ones():
    actions = build(*PPO, *INFO, "env.kwargs.several=true").algorithm.policy.actions
    mask = tensor([True, False, True, True, True, False]).expand(3000, 6)
    drawn = actions.uniform(np.random.default_rng(0), 3000, {("action_mask",): mask})
    assert np.allclose(drawn[:, 0].bincount() / 3000, [1 / 3, 0, 1 / 3, 1 / 3], atol=0.03)
    assert (drawn[:, 1] == 0).all()


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("stack", [1, 2])
def test_a_loaded_policy_keeps_to_the_mask(source, stack):
    run = train(*PPO, *SOURCES[source], "steps=24", f"wrapper.stack={stack}")
    policy, env = rlx.load_policy(run, deterministic=False), rlx.load_env(run)
    for seed in range(10):
        seen = env.reset(seed=seed)[0]
        env.step(policy(seen))
        for door in range(4):
            assert policy(seen, action_mask=np.arange(4) == door) == door + 1
    with pytest.raises(ValueError, match="allows no action"):
        policy(seen, action_mask=[0, 0, 0, 0])


def test_a_policy_takes_the_mask_beside_an_observation_of_the_users_own_env():
    run = train(*DQN, "env.id=Taxi-v4", "spec.action_mask=info.action_mask", "steps=24")
    assert rlx.load_policy(run)(17, action_mask=np.int8([0, 0, 0, 0, 1, 0])) == 4
    with pytest.raises(ValueError, match="action_mask"):
        rlx.load_policy(run)(17)


@pytest.mark.slow
def test_an_exported_policy_keeps_to_the_mask_and_carries_its_memory(cli):
    run = train(*PPO, *INFO, "steps=24", "network=lstm", "network.memory=3")
    assert cli("export", run, "--out", "policy.onnx").status == 0
    session, memory = onnxruntime.InferenceSession("policy.onnx"), np.zeros((1, 6), np.float32)
    policy, env = rlx.load_policy(run), rlx.load_env(run)
    seen = env.reset(seed=0)[0]
    for _ in range(4):
        inputs = {f"observation.{key}": value[None] for key, value in seen.items()}
        action, memory = session.run(["action", "next_memory"], inputs | {"memory": memory})
        assert action[0] == policy(seen)
        assert np.allclose(memory, policy._carry["memory"], atol=1e-5)
        seen = env.step(action[0])[0]


@pytest.mark.parametrize("source", SOURCES)
def test_collected_data_trains_the_offline_algorithms(source, cli):
    run, name = train(*PPO, *SOURCES[source], "steps=24"), f"doors/{source}-v0"
    style = ["--random"] if source == "info" else ["--noise", 0.5]
    assert cli("collect", run, "--id", name, "--episodes", 6, *style).status == 0
    for algo in ("bc", "iql", "cql"):
        cloned = train(*offline(name), f"algo={algo}", SOURCES[source][-1], "steps=5")
        assert result(cloned)["eval"]["lengths"] == [5]


def test_cloning_counts_only_legal_actions():
    masks = np.array([[1, 1, 0, 0]] * 4, np.int8)
    steps = episode({"room": np.zeros((4, 1), "f4")}, np.ones(3, int), infos={"m": masks})
    dataset = write_minari(
        [steps], observation_space=Doors().observation_space, action_space=Doors().action_space
    )
    run = build(*offline(dataset), "spec.action_mask=info.m")
    torch.nn.init.zeros_(run.algorithm.policy.actor.head.logits.weight)
    loss = run.algorithm.validate(run.experience.sample())["validation/loss"]
    assert loss.item() == pytest.approx(math.log(2))


def with_fixed_values(*heads):
    for head in heads:
        head.values.weight.data.zero_()
        head.values.bias.data.copy_(tensor([1.0, 2, 3, 4]))


def test_cql_and_iql_count_only_legal_actions():
    masks = np.array([[1, 1, 0, 0]] * 4, np.int8)
    steps = episode({"room": np.zeros((4, 1), "f4")}, np.ones(3, int), infos={"m": masks})
    dataset = write_minari(
        [steps], observation_space=Doors().observation_space, action_space=Doors().action_space
    )
    setting = [*offline(dataset), "spec.action_mask=info.m"]
    cql, iql = (run := build(*setting, "algo=cql")).algorithm, build(*setting, "algo=iql").algorithm
    first = run.experience.buffer.read(np.zeros(1, int))
    first.reward.zero_()
    with_fixed_values(cql.policy.actor.head, cql.target.head)
    gap, error = math.log(math.e + math.e**2) - 1, 0.99 * 2 - 1
    assert cql.discrete_loss(first)[0].item() == pytest.approx(error**2 / 2 + cql.alpha * gap)
    for weight in iql.policy.actor.head.parameters():
        weight.data.zero_()
    assert iql.actor_loss(first, torch.zeros(1))[0].item() == pytest.approx(math.log(2))


def test_pqn_bootstraps_from_legal_actions():
    run = build(*ALGOS["pqn"], *INFO, "env.kwargs.ends=false", "steps=19", "algo.q_lambda=0")
    run.train()
    steps = run.experience.buffer.latest(19)
    with_fixed_values(run.algorithm.policy.actor.head)
    best = (steps.next_observation["action_mask"] * tensor([1, 2, 3, 4])).amax(-1)
    assert best.min() < 4
    expected = (steps.reward + 0.99 * best).flatten()
    torch.testing.assert_close(run.algorithm.samples(steps).target, expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 1], [1, 1], [0, 1], [1, 1]], "episode 0, step 2: The action 0 is forbidden"),
        ([[1, 1]] * 3, "must come with every reset"),
    ],
)
def test_a_dataset_that_does_not_fit_its_masks_is_refused(rows, message, cli):
    steps = episode(np.zeros((4, 4), "f4"), np.zeros(3, int), infos={"m": np.array(rows)})
    done = cli(
        *SMALL, *offline(write_minari([steps], env="CartPole-v1")), "spec.action_mask=info.m"
    )
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            [*INFO, "env.kwargs.fault=stuck"],
            "At step 3, the env gave bad data: The action mask allows no",
        ),
        ([*INFO, "env.kwargs.fault=stuck", "env.vector=async"], "At step 3"),
        ([*NATIVE, "env.kwargs.fault=stuck"], "At step 6"),
        ([*INFO, "env.kwargs.fault=short"], "has 3 flags"),
        ([*INFO, "env.kwargs.fault=logits"], "must hold 0 and 1"),
        ([*INFO, "spec.action_mask=info.legal.nw"], "holds: legal.now"),
    ],
)
def test_a_bad_mask_stops_the_run(keys, message, cli):
    done = cli(*SMALL, *PPO, *keys)
    assert (done.status, message in done.err) == (1, True), done.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["spec.action_mask=mask"], "must be info.PATH"),
        (["spec.action_mask=action_masks"], "a method that the env lacks"),
        ([*research("Doors", shown=True), "spec.action_mask=observation.opne"], "observation.open"),
        ([*INFO, "spec.exclude=[action_mask]"], "holds the action mask"),
        ([*INFO, "env.vector=native"], "env.vector=async"),
        ([*research("Panel"), "spec.action_mask=info.x"], "Discrete or MultiDiscrete"),
        (["algo=sac", "env.id=Pendulum-v1", "spec.action_mask=info.x"], "algo=sac would ignore"),
    ],
)
def test_a_mistake_is_refused(keys, message, cli):
    done = cli(*SMALL, *keys)
    assert (done.status, message in done.err) == (2, True), done.err


def test_an_algorithm_that_breaks_the_mask_is_stopped_before_the_env(cli):
    assert cli("new", "algo", "careless", "--from", "dqn").status == 0
    source = Path("careless.py")
    source.write_text(source.read_text().replace("explorers, observation)", "explorers)"))
    done = cli(*SMALL, *DQN, *INFO, "algo=careless")
    assert (done.status, "the algorithm ignored the mask" in done.err) == (1, True), done.err


def test_a_resume_that_meets_other_masks_starts_fresh_episodes(cli):
    run = train(*PPO, *INFO, "env.kwargs.seeded=false", "env.num_envs=8", "steps=32")
    assert "fresh episodes" in cli("resume", run, "steps=64").err
    assert (result(run)["status"], result(run)["exact"]) == ("finished", False)


def test_a_terminal_state_keeps_a_mask_that_the_env_gives():
    run = build(*DQN, *SOURCES["observation"], "steps=5")
    run.train()
    last = run.experience.buffer.read(np.array([4]))
    assert (last.terminated.item(), last.next_observation["open"].sum()) == (True, 2)


def test_a_wrappers_mask_is_recorded(cli):
    keys = "spec.action_mask=action_masks", wrapper("research_envs.LowestDoor")
    run = train(*PPO, *research("Doors"), *keys, "steps=24")
    assert cli("collect", run, "--id", "doors/lowest-v0", "--episodes", 3).status == 0
    clone = build(*offline("doors/lowest-v0"), *keys)
    assert (clone.experience.sample().observation["action_mask"].sum(1) == 1).all()
