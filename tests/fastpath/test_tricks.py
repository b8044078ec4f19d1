"""A torch that is not as a trick expects costs speed, and never the run."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from rlx.device import has_compiler
from rlx.fastpath import numpy_policy

from helpers import ALGOS, SMALL, assert_same_run, needs_compiler, result, toy, train

DQN = [*ALGOS["dqn"], *toy("Walk"), "algo.epsilon_steps=9", "algo.schedule_steps=9"]
ALL = {"cpu_replay", "matmul", "numpy_policy"}
BREAKS = {
    "a missing class": ("del torch._inductor.cudagraph_utils.CUDAGraphPolicy", "cpu_replay"),
    "a missing module": ("sys.modules['rlx.fastpath.matmul'] = None", "matmul"),
    "a kernel that does not build": (
        "import rlx.fastpath.matmul as m; m.CppPythonBindingsCodeCache = None; "
        "m.OwnProducts.uuid = lambda _: b'not in the cache'",
        "matmul",
    ),
    "other generated code": (
        "import rlx.fastpath.cpu_replay as r; r.Recording._view = None",
        "cpu_replay",
    ),
}
compiles = pytest.mark.skipif(
    not has_compiler() or torch.__version__ < "2.13", reason="needs every trick to work"
)


def test_the_path_is_recorded_and_can_be_turned_off():
    assert result(train(*DQN, "steps=40"))["fastpath"] == ["numpy_policy"]
    assert result(train(*DQN, "steps=40", "device.fastpath=false"))["fastpath"] == []


def test_a_trick_that_fails_is_named_once_and_stays_off_after_a_resume(monkeypatch, capsys, cli):
    with monkeypatch.context() as patch:
        patch.setattr(numpy_policy, "_view", None)
        run = train(*DQN, "steps=40")
    assert capsys.readouterr().err.count("numpy_policy does not work") == 1
    assert cli("resume", run, "steps=60").status == 0
    assert_same_run(run, train(*DQN, "steps=60", "device.fastpath=false"))


def test_losing_a_trick_that_shaped_the_numbers_is_not_exact(monkeypatch, cli):
    run = train(*DQN, "steps=40")
    monkeypatch.setattr(numpy_policy, "_view", None)
    assert cli("resume", run, "steps=60").status == 0
    assert not result(run)["exact"]


@needs_compiler
def test_a_torch_that_cannot_compile_gradients_runs_eagerly(monkeypatch, capsys):
    monkeypatch.delattr("torch._dynamo.exc.FailOnRecompileLimitHit")
    run = train(*DQN, "steps=40", "device.compile=true")
    assert capsys.readouterr().err.count("run eagerly") == 1
    assert yaml.safe_load((run / "config.yaml").read_text())["device"]["compile"] is False


@pytest.mark.slow
@compiles
@pytest.mark.parametrize("name", BREAKS)
def test_a_compiled_run_goes_on_without_a_broken_trick(name):
    damage, lost = BREAKS[name]
    Path("damage.py").write_text(f"import sys, torch._inductor.compile_fx\n{damage}\n")
    keys = [*SMALL, *DQN, "steps=40", "device.compile=true", "imports=[damage]"]
    command = [sys.executable, "-m", "rlx", *keys, "hydra.run.dir=run"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [line.split()[3] for line in done.stderr.splitlines() if "fast path" in line] == [lost]
    assert "eagerly" not in done.stderr
    assert (set(result("run")["fastpath"]), result("run")["exact"]) == (ALL - {lost}, True)


@pytest.mark.slow
@compiles
def test_a_compiled_run_uses_every_trick_or_none():
    fast = train(*DQN, "steps=40", "device.compile=true")
    plain = train(*DQN, "steps=40", "device.compile=true", "device.fastpath=false")
    assert (set(result(fast)["fastpath"]), result(plain)["fastpath"]) == (ALL, [])
    assert "eagerly" not in (plain / "run.log").read_text()
