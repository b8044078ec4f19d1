"""`Learner.repeat` must take the very steps that single calls would, replayed or not."""

import numpy as np
import pytest
import torch
from torch import nn

from rlx.algorithms import Learner
from rlx.device import Device
from rlx.errors import RunError
from rlx.networks import frozen_copy
from rlx.samplers.uniform import NStep, Slices, Transitions

from helpers import ALGOS, build, metrics, needs_compiler, result, toy, train


@pytest.fixture
def replays(monkeypatch):
    """Has an entry for each series of steps that went without guards."""
    replay = pytest.importorskip("rlx.fastpath.cpu_replay", exc_type=ImportError).Replay
    seen, on_each = [], replay.on_each
    monkeypatch.setattr(replay, "on_each", lambda *a, **k: seen.append(1) or on_each(*a, **k))
    return seen


def without_recordings(monkeypatch):
    monkeypatch.setattr("rlx.fastpath.cpu_replay.is_recordable", lambda _: False)


class Model(nn.Module):
    def __init__(self, quirk, compile):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
        self.target, self.quirk, self.scale = frozen_copy(self.net), quirk, 1.0
        following = {"targets": [(self.target, self.net)], "tau": 0.1}
        self.learn = Learner("x", self.loss, self.net.parameters(), 0.01, **following)
        device = Device("cpu", compile=compile)
        device = device.settled(updates=1, work=1, images=False, debug=False)
        self.learn.prepare(device, debug=False)

    def loss(self, shift, x):
        error = self.net(x) - self.target(x) - self.scale * x.sum(1, keepdim=True) + shift
        if self.quirk == "changes a number":
            self.scale += 1
        if self.quirk == "keeps a tensor":
            self.kept = error.detach() * 2
        if self.quirk == "calls torch":
            error = error + x.median()
        return error.square().mean(), {"error": error.mean()}


def outcome(quirk, compile, repeat):
    model, rows = Model(quirk, compile), []
    for round_ in range(2):
        model.scale, shift = 1.0 + round_, torch.tensor(0.5 * round_)
        model.learn.set_lr(0.01 / (1 + round_))
        model.net[0].weight.data = 0.9 * model.net[0].weight.data  # in memory of its own
        whole = torch.randn(12, 4)
        given = whole.clone()
        if repeat:
            rows += model.learn.repeat(shift, over=given, parts=4)
        else:
            rows += [model.learn(shift, part.clone()) for part in given.chunk(4)]
        assert torch.equal(given, whole)
    numbers = [{name: float(value) for name, value in row.items()} for row in rows]
    return numbers, model.state_dict(), model.scale, getattr(model, "kept", None)


def test_it_takes_a_step_for_each_part():
    repeated, single = outcome(None, False, True), outcome(None, False, False)
    torch.testing.assert_close(repeated, single, rtol=0, atol=0)


def test_parts_must_be_equal():
    with pytest.raises(RunError, match="12 rows cannot be cut into 5 equal parts"):
        Model(None, False).learn.repeat(0, over=torch.zeros(12, 4), parts=5)


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("quirk", [None, "changes a number", "keeps a tensor", "calls torch"])
def test_guards_are_skipped_only_if_a_step_is_kernels_alone(monkeypatch, replays, quirk):
    repeated, single = outcome(quirk, True, True), outcome(quirk, True, False)
    assert bool(replays) == (quirk is None)
    without_recordings(monkeypatch)
    plain = outcome(quirk, True, False)
    torch.testing.assert_close((repeated, single), (plain, plain), rtol=0, atol=0)


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize(
    ("algo", "keys"),
    [
        ("ppo", ["algo.rollout_steps=29", "batch.size=4", "normalization=running"]),
        ("dqn", ["algo.gradient_steps=7", "algo.target_every=5", "batch=nstep"]),
    ],
)
def test_replaying_changes_no_bit_of_a_run(monkeypatch, replays, algo, keys):
    setting = [*ALGOS[algo], *toy("Spaces", observation="nested"), *keys, "steps=120"]
    replayed = train(*setting, "device.compile=true")
    assert replays
    without_recordings(monkeypatch)
    guarded = train(*setting, "device.compile=true")
    assert result(replayed)["fingerprint"] == result(guarded)["fingerprint"]
    assert metrics(replayed) == metrics(guarded)


@pytest.mark.parametrize("sampler", [Transitions(5), NStep(5), Slices(5, 3)], ids=type)
def test_joined_samples_are_those_that_single_draws_give(sampler):
    (run := build(*ALGOS["dqn"], *toy("Walk"), "steps=60")).train()
    buffer, rng = run.experience.buffer, np.random.default_rng(0)
    joined = sampler.joined(buffer, np.random.default_rng(0), 3)
    assert joined.split(5) == [sampler.sample(buffer, rng) for _ in range(3)]
