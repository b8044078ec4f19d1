import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from rlx.algorithms import Cadence, Learner
from rlx.device import Device, has_compiler, torch_threads
from rlx.networks import frozen_copy

from helpers import ALGOS, SMALL, metrics, result, toy, train

needs_compiler = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
needs_avx2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="no AVX2")


@pytest.mark.parametrize("alone_from", [1, 20, 100], ids=["apart", "mixed", "together"])
def test_a_step_equals_torchs_clipping_and_adam_and_moves_the_target(monkeypatch, alone_from):
    monkeypatch.setattr("rlx.learner.optimizers.ALONE_FROM", alone_from)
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
        mean, square = learn.adam.moments()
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
    device.settle(updates=1, work=1, images=False, debug=False)
    learn.prepare(device, debug=False)
    learn()
    assert weight.item() == pytest.approx(0.9)
    assert "odd update cannot be compiled" in capsys.readouterr().err


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("own_products", [False, pytest.param(True, marks=needs_avx2)])
def test_wide_layers_learn_the_same_when_compiled(capsys, monkeypatch, own_products):
    monkeypatch.setattr("rlx.fastpath.matmul.most_work", lambda: 2**24 if own_products else -1)

    def weights_after_steps(compile):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(200, 256), nn.Tanh(), nn.Linear(256, 192))
        learn = Learner("x", lambda x: (net(x).square().mean(), {}), net.parameters(), 1, eps=1)
        device = Device("cpu", compile=compile)
        device.settle(updates=1, work=1, images=False, debug=False)
        learn.prepare(device, debug=False)
        for x in torch.randn(5, 64, 200):
            learn(x)
        return net.state_dict()

    torch.testing.assert_close(weights_after_steps(True), weights_after_steps(False))
    assert "eagerly" not in capsys.readouterr().err


@pytest.mark.slow
@needs_compiler
@needs_avx2
def test_the_product_kernel_is_right_for_any_shape_strides_and_threads():
    from rlx.fastpath.matmul import product

    rng = np.random.default_rng(0)

    def matrix(rows, columns):
        # Small whole numbers, whose sums are exact in any order.
        whole = torch.from_numpy(rng.integers(-9, 9, (2 * rows + 1, 2 * columns))).float()
        plain = whole[:rows, :columns].contiguous()
        layouts = [plain, plain.T.contiguous().T, whole[1::2, ::2], plain[:1].expand(rows, -1)]
        return layouts[rng.integers(len(layouts))]

    for _ in range(1500):
        rows, terms, columns = rng.choice([0, 1, 2, 5, 16, 17, 33, 55, 64, 131, 256, 600], 3)
        left, right = matrix(rows, terms), matrix(terms, columns)
        bias = matrix(1, columns)[0].contiguous() if rng.random() < 0.5 else None
        room = torch.full((rows + 2, columns), 0.5)
        with torch_threads(int(rng.integers(1, 4))):
            product(left, right, bias, out=room[1:-1])
        assert torch.equal(room[1:-1], left @ right + (0 if bias is None else bias))
        assert (room[[0, -1]] == 0.5).all()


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


@pytest.mark.parametrize("name", ALGOS)
def test_bfloat16_stays_close_to_float32(name):
    setting = [*ALGOS[name], *toy("Walk", continuous=name != "dqn"), "steps=48"]
    full, half = (train(*setting, f"device.precision={kind}") for kind in ("float32", "bfloat16"))
    assert result(full)["fingerprint"] != result(half)["fingerprint"]
    losses = [
        {k: v for k, v in metrics(run)[0].items() if k.startswith("loss/")} for run in (full, half)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.1, abs=0.01)
