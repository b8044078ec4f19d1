import copy
from pathlib import Path

import pytest
import torch
from torch import nn

import rlx
from rlx.algorithms import Learner
from rlx.device import Device
from rlx.learner.optimizers import SGD, Adam, RMSprop

from helpers import ALGOS, SMALL, assert_same_run, build, needs_compiler, result, toy, train

PAIRS = {
    "adam": (Adam, torch.optim.AdamW, {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
    "plain rmsprop": (RMSprop, torch.optim.RMSprop, {}),
    "rmsprop": (
        RMSprop,
        torch.optim.RMSprop,
        {"alpha": 0.9, "eps": 0.01, "momentum": 0.5, "centered": True, "weight_decay": 0.1},
    ),
    "plain sgd": (SGD, torch.optim.SGD, {}),
    "heavy ball": (SGD, torch.optim.SGD, {"momentum": 0.9}),
    "sgd": (SGD, torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
}
COMPILING = [pytest.mark.slow, needs_compiler]
WALK = [*ALGOS["sac"], *toy("Walk", continuous=True)]
LAYER_SCALED = '''
import rlx
from rlx.algorithms import Optimizer


class LayerScaled(Optimizer):
    """Needs each weight in its own shape."""

    moments = 1

    def __init__(self, decay: float = 0.5):
        self.decay = decay

    def move(self, weight, gradient, moments, factors):
        assert weight.shape == gradient.shape == moments[0].shape
        mean = moments[0].lerp_(gradient, 1 - self.decay)
        return factors[0] * mean / (mean.square().sum().sqrt() + 1e-3)


class Forgetful(LayerScaled):
    def __init__(self):
        super().__init__()
        self.total = 0.0

    def factors(self, step, lr):
        self.total += lr
        return (self.total / step,)


rlx.register("optimizer", "layer_scaled", LayerScaled)
rlx.register("optimizer", "forgetful", Forgetful)
'''


@pytest.mark.parametrize(
    ("name", "compile"),
    [
        *((name, False) for name in PAIRS),
        *(pytest.param(name, True, marks=COMPILING) for name in ("adam", "rmsprop", "sgd")),
    ],
)
def test_it_agrees_with_torch_optim(name, compile, capsys):
    own, reference, keys = PAIRS[name]
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    theirs = copy.deepcopy(ours)
    learn = Learner("x", lambda x: (ours(x).square().mean(), {}), ours.parameters(), 0.01)
    device = Device("cpu", compile=compile)
    device = device.settled(updates=1, work=1, images=False, debug=False)
    learn.prepare(device, False, own(**keys))
    optimizer = reference(theirs.parameters(), 0.01, **keys)
    for step, x in enumerate(torch.randn(20, 4, 3)):
        learn.set_lr(lr := 0.01 / (1 + step))
        learn(x)
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        theirs(x).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert "eagerly" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "compile"),
    [
        ("optimizer.weight_decay=0.1 optimizer.betas=[0.5,0.9]", False),
        ("optimizer=rmsprop optimizer.centered=true optimizer.momentum=0.5", False),
        ("optimizer=sgd", False),
        ("optimizer=sgd optimizer.momentum=0.9", False),
        ("optimizer=layer_scaled imports=[own_optimizers]", False),
        pytest.param("optimizer=layer_scaled imports=[own_optimizers]", True, marks=COMPILING),
    ],
)
@pytest.mark.slow
def test_it_changes_a_run_and_resumes_exactly(keys, compile, cli):
    Path("own_optimizers.py").write_text(LAYER_SCALED)
    setting = [*ALGOS["dqn"], *toy("Walk"), "algo.epsilon_steps=9", "algo.schedule_steps=9"]
    chosen = [*setting, *keys.split(), f"device.compile={compile}"]
    stopped = train(*chosen, "steps=40")
    assert cli("resume", stopped, "steps=60").status == 0
    assert_same_run(stopped, train(*chosen, "steps=60"))
    assert "eagerly" not in (stopped / "run.log").read_text()
    assert result(stopped)["fingerprint"] != result(train(*setting, "steps=60"))["fingerprint"]


def test_an_optimizer_that_keeps_state_of_its_own_is_named(cli):
    Path("own_optimizers.py").write_text(LAYER_SCALED)
    run = train(*WALK, "optimizer=forgetful", "imports=[own_optimizers]", "steps=30")
    assert "lacks Forgetful.total" in cli("resume", run, "steps=40").err
    assert not result(run)["exact"]


@pytest.mark.parametrize(
    ("keys", "eps"), [(ALGOS["ppo"], 1e-5), (ALGOS["dqn"], 1e-8), (["optimizer.eps=0.1"], 0.1)]
)
def test_eps_is_the_algorithms_own_unless_it_is_set(keys, eps):
    assert build(*keys).algorithm.learn.descent.optimizer.eps == eps


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["optimizer.betas=[0.9,1]"], "less than 1"),
        (["optimizer.lr=0.1"], "algo.lr"),
        (["optimizer=sgd", "optimizer.nesterov=true"], "needs an optimizer.momentum"),
        (["optimizer=sgd", "optimizer.betas=[0.9,0.9]"], "a key of optimizer=adam"),
    ],
)
def test_a_mistake_is_named(keys, message, cli):
    done = cli(*SMALL, *keys)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_config_from_before_the_group_gets_adam():
    config = rlx.compose([*SMALL, *WALK, "steps=30"])
    older = {key: value for key, value in dict(config).items() if key != "optimizer"}
    assert rlx.build(older).train()["fingerprint"] == rlx.build(config).train()["fingerprint"]
