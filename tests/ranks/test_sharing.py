"""Two processes compute what one would on their joined data."""

import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlx
from rlx.batch import TimeStepBatch
from rlx.errors import ConfigError, RunError
from rlx.store.checkpoints import Checkpoints

from helpers import (
    ALGOS,
    SMALL,
    assert_same_run,
    build,
    metrics,
    needs_compiler,
    record,
    research,
    result,
    toy,
    train,
)

slow = pytest.mark.slow
OWN, TWO = "imports=[rank_parts]", "device.processes=2"
WALKS = [*toy("Walk"), "env.num_envs=4"]
STEERED = [*toy("Walk", continuous=True), "env.num_envs=4"]
DQN = [*ALGOS["dqn"], "algo.schedule_steps=120", "algo.epsilon_steps=50"]
PPO = [*ALGOS["ppo"], "algo.rollout_steps=8", "algo.schedule_steps=120"]
LEVELS = [
    "variants={a:{set:{level:1.0}},b:{set:{level:3.0}}}",
    "tasks=sequence",
    "tasks.order=[a,b]",
]


def seen(rank, name):
    files = sorted(Path(f"rank_{rank}").glob(f"{name}*"))
    return [torch.load(file, weights_only=False) for file in files]


def observations():
    return torch.cat([x.observation for rank in (0, 1) for x in seen(rank, "steps")]).flatten(0, 1)


def assert_equal_tensors(one, other):
    tensors = [name for name, value in one.items() if isinstance(value, torch.Tensor)]
    assert [name for name in tensors if not one[name].equal(other[name])] == []


@pytest.mark.parametrize(
    ("offline", "compile"),
    [
        (False, False),
        pytest.param(True, False, marks=slow),
        pytest.param(False, True, marks=[slow, needs_compiler]),
        pytest.param(False, "quick", marks=[slow, needs_compiler]),
    ],
)
def test_steps_on_two_ranks_equal_those_on_the_joined_batches(offline, compile):
    settings = [OWN, *DQN, *WALKS, "steps=60", "algo.max_grad_norm=0.01", "algo.gradient_steps=3"]
    if offline:
        data = ["dataset=minari", f"dataset.id={record('CartPole-v1', 6, 20)}", "env=dataset"]
        settings = [OWN, "algo=bc", *data, "steps=12"]
    witness = f"addons={{witness:{{online:{not offline}}}}}"
    folder = train(*settings, TWO, witness, f"device.compile={compile}")
    used = result(folder)["fastpath"]
    assert ["cpu_replay" in used, "quick_compile" in used] == [compile is True, compile == "quick"]

    halves = [TimeStepBatch.concatenate(seen(rank, "batch")).split(8) for rank in (0, 1)]
    assert len(halves[0]) == (12 if offline else 33)
    assert not halves[0][0].observation.equal(halves[1][0].observation)
    joined = iter([TimeStepBatch.concatenate(pair) for pair in zip(*halves, strict=True)])
    data = SimpleNamespace(
        sample=lambda count=1: TimeStepBatch.concatenate([next(joined) for _ in range(count)]),
        prioritize=lambda batch, scalars: scalars,
    )
    alone = build(*settings).algorithm
    first = torch.nn.utils.parameters_to_vector(alone.policy.parameters()).clone()
    for step in range(1, 13) if offline else range(20, 61, 4):
        alone.update(data, step)
    saved = Checkpoints(folder / "checkpoints").newest()["policy"]
    for name, weight in alone.policy.named_parameters():
        torch.testing.assert_close(saved[name], weight, rtol=0, atol=2e-6)
    moved = torch.nn.utils.parameters_to_vector(alone.policy.parameters()) - first
    assert moved.abs().max() > 1e-3
    assert_equal_tensors(*(seen(rank, "state")[0] for rank in (0, 1)))


@slow
def test_the_statistics_and_the_steps_are_those_of_all_envs():
    settings = [OWN, *PPO, *WALKS, "steps=96", "normalization=running"]
    folder = train(*settings, TWO, "addons=[witness]")
    rows, state = observations().double(), seen(1, "state")[0]
    moments = state["policy.normalizer.moments.0._extra_state"]
    assert moments["count"] == len(rows) == result(folder)["steps"] == 96
    assert len(rows.unique(dim=0)) == 96  # no two envs have the same seed
    torch.testing.assert_close(moments["mean"], rows.mean(0))
    torch.testing.assert_close(moments["variance"], rows.var(0, correction=0))
    alone = Checkpoints(train(*settings) / "checkpoints").newest()["algorithm"]
    assert state["learn._extra_state"]["steps"] == alone["learn._extra_state"]["steps"] == 12
    assert state["learn._extra_state"]["lr"] == alone["learn._extra_state"]["lr"]


@slow
def test_a_users_normaliser_gets_the_steps_of_all_ranks_and_an_addon_of_any_may_stop_the_run():
    folder = train(OWN, *DQN, *WALKS, TWO, "normalization=largest", "addons=[witness,quitter]")
    assert (result(folder)["steps"], result(folder)["stopped_by"]) == (40, "rank 1 has had enough")
    for rank in (0, 1):
        state = seen(rank, "state")[0]
        assert state["policy.normalizer.rows"] == 40
        assert state["policy.normalizer.largest"].equal(observations().amax(0))


@slow
def test_a_constraint_counts_the_episodes_of_all_ranks():
    counting = [*toy("Counter", length=4), "env.num_envs=4", "steps=32"]
    constraint = "addons={constraint:{cost:success,limit:0.5,lr:0.1,gain:0}}"
    (row, _) = metrics(train(*PPO, *counting, constraint, TWO))
    # Eight episodes cost 1 each, which is over the limit by as much as the limit.
    assert row["train/constraint_multiplier"] == pytest.approx(0.8)


@slow
def test_a_tasks_online_score_is_of_the_episodes_of_all_ranks():
    folder = train(*DQN, *research("Dial"), "env.num_envs=2", *LEVELS, TWO, "steps=120")
    means = [row["train/return"] for row in metrics(folder) if "train/return" in row]
    assert result(folder)["tasks"]["online"] == pytest.approx(means)  # there is a row for each


RESUMED = {
    "ppo": [
        *PPO,
        *WALKS,
        "normalization=running",
        "addons=[rnd]",
        "network=gru",
        "network.memory=4",
    ],
    "crossq": [*ALGOS["crossq"], *STEERED, "batch=prioritized", "batch.beta_steps=120"],
    "tasks": [*DQN, *research("Dial"), "env.num_envs=2", *LEVELS, "continual=shrink_perturb"],
}


@slow
@pytest.mark.parametrize("name", RESUMED)
def test_a_resume_is_exact_whenever_the_run_saves_and_evaluates(name, cli):
    settings = [*RESUMED[name], TWO, "steps=120"]
    whole = train(*settings)
    part = train(*settings, "checkpoint.every=44", "checkpoint.keep=9")
    assert_same_run(part, whole)
    done = cli("resume", part, "--checkpoint", 88)
    assert (done.status, result(part)["exact"]) == (0, True), done.err
    assert_same_run(part, whole)

    refused = cli("resume", part, "steps=200", "device.processes=1")
    assert (refused.status, "device.processes=2" in refused.err) == (2, True)
    scored = json.loads(cli("eval", part, "--json").out)
    assert scored["return_mean"] == result(part)["eval"]["return_mean"]


@slow
def test_layers_statistics_are_alike_and_an_env_may_come_from_a_function():
    settings = [
        *SMALL,
        OWN,
        *ALGOS["crossq"],
        "env.num_envs=2",
        "steps=40",
        "addons=[witness]",
        TWO,
    ]
    rlx.build(rlx.compose(settings), "run", env=lambda: gym.make("Pendulum-v1", g=3.0)).train()
    states = [seen(rank, "state")[0] for rank in (0, 1)]
    assert states[0]["critics.0.norms.0.mean"].any()
    assert_equal_tensors(*states)
    assert rlx.load_policy("run")(np.zeros(3, np.float32)).shape == (1,)


@slow
def test_weights_that_drift_apart_stop_the_run():
    with pytest.raises(RunError, match=r"rank 1 has another algo\.policy\..*Only a Learner"):
        train(OWN, *DQN, *WALKS, TWO, "addons=[meddler]", "steps=40")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env.num_envs=3"], "env.num_envs=3 cannot be shared out equally.*env.num_envs=4"),
        (["env.num_envs=2", "batch.size=7"], "batch.size=7 cannot be shared out.*batch.size=8"),
        (["env=pettingzoo", "env.id=games"], "env=pettingzoo trains in one process"),
        ([OWN, "algo=by_hand", "env.num_envs=2"], "algo=by_hand has no Learner"),
        ([OWN, "algo=by_hand", "algo.learner=true", "env.num_envs=2"], "do not grow with"),
    ],
)
def test_what_cannot_be_shared_is_refused_by_name(overrides, message):
    with pytest.raises(ConfigError, match=message):
        build(*overrides, TWO)


def test_a_launcher_must_have_started_as_many_as_the_config_has(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert build().plan.parts.place.size == 1  # each task is a run of its own
    with pytest.raises(ConfigError, match=r"Slurm has started 4.*Use device\.processes=4"):
        build(TWO)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(ConfigError, match=r"torchrun has started 3.*Use device\.processes=3"):
        build()
