import pytest
import torch

import rlx
from rlx.algorithms.dqn import DQN
from rlx.config import registry
from rlx.config.scheduled_keys import hints_of, is_schedule
from rlx.errors import ConfigError
from rlx.util.schedule import Schedule, schedule_of

from helpers import (
    ALGOS,
    ONLINE,
    build,
    metrics,
    needs_compiler,
    offline,
    record,
    result,
    train,
    walking,
)

AT_THE_START = {
    "ppo": {"log_std"},
    "sac": {"temperature", "critic_dropout"},
    "crossq": {"temperature"},
    "tqc": {"temperature"},
    "bc": {"validation"},
    "flow": {"validation"},
}


def test_values_against_worked_numbers():
    schedule = schedule_of([[10, 1], [20, 3], [40, 0]], "key")
    assert [schedule.at(step) for step in (0, 10, 15, 20, 30, 40, 99)] == [1, 1, 2, 3, 1.5, 0, 0]


@pytest.mark.parametrize("algo", registry.SHIPPED["algo"])
def test_every_real_key_takes_a_schedule_and_a_flat_one_changes_nothing(algo):
    if algo in ONLINE:
        overrides = [*walking(algo), "steps=48", "eval.episodes=0"]
    else:
        overrides = [*offline(record("Pendulum-v1", 3, 10)), f"algo={algo}", "steps=4"]
    keys, hints = rlx.compose(overrides).algo, hints_of(registry.component("algo", algo))
    real = [k for k in keys if is_schedule([], hints.get(k)) and keys[k] is not None]
    real = [k for k in real if k not in AT_THE_START.get(algo, ()) and f"{k}_final" not in real]
    flat = [f"algo.{key}=[[0,{keys[key]}]]" for key in real]
    runs = build(*overrides), build(*overrides, *flat)
    assert all(run.train()["exact"] for run in runs)
    assert not runs[1].plan.trainees[0].unsaved.changed()
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))


def test_a_loss_gets_the_value_of_its_step():
    weight = "algo.entropy_weight={start:1,end:0,steps:2000}"
    rows = metrics(train("algo.rollout_steps=1000", "algo.epochs=1", "steps=2000", weight))[:2]
    for row, wanted in zip(rows, (1 - 999 / 2000, 1 - 1999 / 2000), strict=True):
        bonus = row["loss/policy"] + 0.5 * row["loss/value"] - row["loss/total"]
        assert bonus / row["train/entropy"] == pytest.approx(wanted, abs=1e-4)
        assert row["schedule/algo.entropy_weight"] == pytest.approx(wanted)


def test_a_schedule_takes_the_place_of_a_final_value(capsys):
    run = train(*ALGOS["dqn"], "steps=48", "algo.epsilon=[[0,0.7]]")
    assert metrics(run)[0]["train/epsilon"] == pytest.approx(0.7)
    assert "algo.epsilon_final is not used" in capsys.readouterr().err
    assert rlx.load_policy(run)([0.0] * 4) in (0, 1)


def test_a_key_that_the_constructor_computes_with_is_refused(monkeypatch):
    class Squares(DQN):
        def __init__(self, setup, gamma: float = 0.9):
            lr = Schedule(((0, 1e-3),))
            super().__init__(setup, lr, gamma, 1, 1, 1, 1, lr, True, False, None)
            self.two_steps = gamma**2

    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.SHIPPED})
    rlx.register("algo", "squares", Squares)
    with pytest.raises(ConfigError, match="Squares works out two_steps"):
        build("algo=squares", "algo.gamma=[[0,0.9],[9,0.5]]")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo.log_std={start:0,end:-1,steps:9}", "cannot follow a schedule"),
        ("algo.gamma={start:0.9,end:1.1,steps:9}", "algo.gamma=1.1"),
        ("algo.lr={start:0.1,end:0}", "is not a schedule"),
        ("algo.epochs={start:1,end:2,steps:9}", "a whole number"),
        ("algo=dqn batch=nstep algo.gamma=[[0,0.9]]", "a fixed algo.gamma"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(ConfigError, match=message):
        build(*overrides.split())


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "keys"),
    [("ppo", "entropy_weight max_grad_norm"), ("td3", "tau gamma target_noise_clip")],
)
def test_a_schedule_compiles_once_and_agrees_with_eager(algo, keys, capsys):
    moving = [f"algo.{key}={{start:0.9,end:0.1,steps:96}}" for key in keys.split()]
    overrides = [*ALGOS[algo], "steps=96", "batch.size=8", "env.id=Pendulum-v1", *moving]
    runs = [build(*overrides, f"device.compile={on}") for on in ("true", "false")]
    with torch._dynamo.config.patch(error_on_recompile=True):
        for run in runs:
            run.train()
    assert "eagerly" not in capsys.readouterr().err
    assert result(runs[0].folder)["exact"]
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))
