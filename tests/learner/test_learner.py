import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from rlx.algorithms import Cadence, Learner
from rlx.device import Device
from rlx.networks import frozen_copy

from helpers import (
    ALGOS,
    ONLINE,
    SMALL,
    assert_same_run,
    build,
    metrics,
    needs_compiler,
    offline,
    record,
    research,
    result,
    train,
    walking,
)


@pytest.mark.parametrize("alone_from", [1, 20, 100], ids=["apart", "mixed", "together"])
def test_a_step_equals_torchs_clipping_and_adam_and_moves_the_target(monkeypatch, alone_from):
    monkeypatch.setattr("rlx.learner.descent.ALONE_FROM", alone_from)
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    theirs, target, their_target = copy.deepcopy(ours), frozen_copy(ours), frozen_copy(ours)
    learn = Learner(
        "x",
        lambda x: (ours(x).square().mean(), {}),
        ours.parameters(),
        0.01,
        max_grad_norm=0.3,
        targets=[(target, ours)],
        tau=0.25,
    )
    adam = torch.optim.Adam(theirs.parameters(), 0.01)
    for x in torch.randn(30, 4, 3):
        logged = learn(x)
        adam.zero_grad()
        theirs(x).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(theirs.parameters(), 0.3)
        adam.step()
        for follower, leader in zip(their_target.parameters(), theirs.parameters(), strict=True):
            follower.copy_(0.75 * follower + 0.25 * leader.detach())
        assert logged["grad_norm/x"].item() == pytest.approx(norm.item(), rel=1e-3)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(target.state_dict(), their_target.state_dict())
    moments = [state[kind] for kind in ("exp_avg", "exp_avg_sq") for state in adam.state.values()]
    torch.testing.assert_close(learn.get_extra_state()["moments"], moments)


def test_a_dead_units_moments_end_at_zero_and_not_among_the_denormal_numbers():
    weight = nn.Parameter(torch.ones(1))
    learn = Learner("x", lambda x: ((weight * x).sum(), {}), [weight], 0.01)
    for x in [1.0, *[0.0] * 1000]:
        learn(torch.tensor(x))
        mean, square = learn.descent.moments()
        assert mean == 0 or mean >= torch.finfo().tiny
    assert mean == 0 < square


def test_the_cadence_keeps_its_ratio_whatever_the_number_of_envs():
    cadence = Cadence(every=4, start=10)
    assert [step for step in range(1, 21) if cadence.calls(step - 1, step)] == [12, 16, 20]
    assert [cadence.calls(step, step + 10) for step in (0, 10, 20)] == [0, 3, 2]


@needs_compiler
def test_what_cannot_be_compiled_runs_eagerly_and_once(capsys):
    weight = nn.Parameter(torch.ones(()))
    learn = Learner("odd", lambda: (weight * 2 if weight > 0 else weight, {}), [weight], 0.1)
    device = Device("cpu", compile=True)
    device = device.settled(updates=1, work=1, images=False, debug=False)
    learn.prepare(device, debug=False)
    learn()
    assert weight.item() == pytest.approx(0.9)
    assert "odd update cannot be compiled" in capsys.readouterr().err


@pytest.mark.slow
@needs_compiler
def test_jobs_that_differ_in_seed_and_learning_rate_compile_once(tmp_path):
    def compiled_after(*overrides):
        setting = *SMALL, *ALGOS["dqn"], "steps=30", "device.compile=true", *overrides
        command = [sys.executable, "-m", "rlx", *setting]
        subprocess.run(command, check=True, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache})
        return set(cache.rglob("*.so"))

    cache = tmp_path / "compiled"
    first = compiled_after("seed=0")
    assert first
    assert compiled_after("-m", "seed=1", "algo.lr=0.01,0.02") == first


@pytest.mark.parametrize("name", ONLINE)
def test_bfloat16_stays_close_to_float32(name):
    setting = [*walking(name), "steps=48"]
    full, half = (train(*setting, f"device.precision={kind}") for kind in ("float32", "bfloat16"))
    assert result(full)["fingerprint"] != result(half)["fingerprint"]
    losses = [
        {k: v for k, v in metrics(run)[0].items() if k.startswith("loss/")} for run in (full, half)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.1, abs=0.01)


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize(
    ("algo", "continuous"),
    [
        *((name, continuous) for name in ("bc", "iql", "cql") for continuous in (False, True)),
        *(("td3_bc", True), ("rebrac", True)),
    ],
)
def test_an_offline_algorithm_learns_the_same_when_compiled(algo, continuous):
    dataset = record("toy_envs:Walk-v0", 4, 17, continuous=continuous)
    setting = [*offline(dataset), f"algo={algo}", "steps=20", "eval.episodes=0"]
    eager, compiled = (build(*setting, f"device.compile={flag}") for flag in (False, True))
    before = copy.deepcopy(list(eager.algorithm.parameters()))
    eager.train()
    compiled.train()
    assert "eagerly" not in (compiled.folder / "run.log").read_text()
    assert metrics(compiled.folder) == [
        pytest.approx(row, rel=1e-3, abs=1e-5) for row in metrics(eager.folder)
    ]
    weights = [list(run.algorithm.parameters()) for run in (eager, compiled)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)
    assert max((new - old).abs().max() for new, old in zip(weights[0], before, strict=True)) > 1e-3


MASKED = [*research("Doors"), "spec.action_mask=info.legal.now", "env.num_envs=2"]
FEATURES = {
    "masks, memory": [*ALGOS["ppo"], *MASKED, "network=lstm", "algo.sequence_length=3"],
    "masks, priorities": [*ALGOS["dqn"], *MASKED, "batch=prioritized", "algo.dueling=true"],
    "masks, Q(lambda)": [*ALGOS["pqn"], *MASKED],
    "nested actions": [*ALGOS["ppo"], *research("Panel")],
    "hindsight": [*ALGOS["td3"], *research("Reach"), "batch=hindsight", "env.info_keys=[effort]"],
}


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_learns_the_same_and_resumes_exactly_when_compiled(name, cli):
    setting = [*FEATURES[name], "steps=48", "eval.episodes=0"]
    eager, compiled = (train(*setting, f"device.compile={flag}") for flag in (False, True))
    assert "eagerly" not in (compiled / "run.log").read_text()
    assert metrics(compiled) == [pytest.approx(row, rel=1e-3, abs=1e-5) for row in metrics(eager)]
    folder = train(*setting, "device.compile=true", "checkpoint.every=24")
    assert cli("resume", folder, "--checkpoint", 24).status == 0
    assert_same_run(folder, compiled)
