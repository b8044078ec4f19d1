"""`rlx.build(cfg, env=make_env)`."""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

import rlx

from helpers import ALGOS, SMALL, assert_same_run, contents, result, run_process, train

SETTING = [*SMALL, *ALGOS["ppo"], "steps=48"]
NOTEBOOK = f"""
import gymnasium as gym, gymnasium.envs.classic_control, rlx

class Pays(gym.envs.classic_control.CartPoleEnv):
    @property
    def pay(self):
        return (lambda: PAY)()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.pay, *rest

gym.register("Pays-v0", Pays)
runs = []
for PAY, folder, more in [(2.0, "a", []), (2.0, "b", ["seed=1"]), (3.0, "c", [])]:
    config = rlx.compose([*{SETTING}, *more])
    runs.append(rlx.build(config, folder, env=lambda: gym.make("Pays-v0")))
for run in runs:
    run.train()
assert rlx.load_env("a").unwrapped.pay == 2
PAY = 4.0
assert Pays().pay == 4
"""


def built(make, *more, folder="run"):
    return rlx.build(rlx.compose([*SETTING, *more]), folder, env=make)


@pytest.mark.parametrize("vector", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_it_trains_as_the_registered_env_does(vector):
    more = "env.num_envs=2", f"env.vector={vector}", "env.kwargs.g=3.0"
    built(lambda g: gym.make("Pendulum-v1", g=g), *more).train()
    assert_same_run("run", train(*SETTING, "env.id=Pendulum-v1", *more))


@pytest.mark.slow
def test_a_notebooks_run_is_resumed_scored_and_reported_later(cli, tmp_path):
    subprocess.run([sys.executable, "-c", NOTEBOOK], check=True)
    rows = json.loads(cli("report", "a", "b", "c", "--json").out)["rows"]
    assert sorted(row["seeds"] for row in rows) == [1, 2]
    assert result("a")["eval"]["returns"] == [2 * result("a")["eval"]["lengths"][0]]
    assert run_process("resume", "a", "steps=72") == 0
    found = result("a")
    assert (found["steps"], found["exact"]) == (72, True)
    assert found["eval"]["returns"] == [2 * length for length in found["eval"]["lengths"]]

    stranger = {"RLX_CACHE_DIR": tmp_path / "other"}
    assert run_process("eval", "a", **stranger) == 2
    assert run_process("eval", "a", "--trust", **stranger) == 0
    assert run_process("export", "a", "--out", "a.onnx", **stranger) == 0


def test_the_module_that_the_env_comes_from_is_recorded():
    Path("arena.py").write_text("import gymnasium as gym\nclass Arena(gym.Wrapper): pass\n")
    arena = __import__("arena")
    built(lambda: arena.Arena(gym.make("CartPole-v1"))).train()
    assert Path("run/code/arena.py").exists()


def test_other_arguments_make_another_env():
    makers = [partial(gym.make, "Pendulum-v1", g=g) for g in (3.0, 3.0, 4.0)]
    first, same, other = (built(make).config["env"]["id"] for make in makers)
    assert first == same != other


ONE = gym.make("CartPole-v1")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (ONE, "must be a function that makes a new env"),
        ("CartPole-v1", "must be a function"),
        (lambda: gym.Wrapper(ONE), "the same env each time"),
        (lambda: None, "gave None"),
        (lambda: gym.make_vec("CartPole-v1", 2), "use env.num_envs"),
    ],
)
def test_what_makes_no_new_env_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        built(make)


@pytest.mark.parametrize("holds", ["a secret", "a lock"])
def test_a_function_that_cannot_be_kept_trains_and_says_so(holds, monkeypatch, capsys, cli):
    monkeypatch.setenv("SIM_TOKEN", "hunter2hunter2")
    held = os.environ["SIM_TOKEN"] if holds == "a secret" else threading.Lock()
    run = built(lambda: held and gym.make("CartPole-v1"))
    run.train()
    assert "cannot be resumed" in capsys.readouterr().err
    assert not any(b"hunter2" in content for content in contents("run").values())
    del gym.registry[run.config["env"]["id"]]
    assert "came from a Python function" in cli("resume", "run", "steps=72").err
    assert cli("eval", "run", "env.id=CartPole-v1").status == 0
