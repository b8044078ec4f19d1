import pytest
import torch
import yaml

from rlx import device
from rlx.device import Device

from helpers import ALGOS, assert_same_run, result, toy, train


def pretend(monkeypatch, cuda, mps):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    for backend in (torch.backends.cuda, torch.backends.mps):
        monkeypatch.setattr(backend, "is_built", lambda: True)


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_goes_by_what_is_available(monkeypatch, cuda, mps, chosen):
    pretend(monkeypatch, cuda, mps)
    assert Device("auto").torch.type == chosen


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_an_absent_device_is_an_error_but_a_recorded_one_falls_back(monkeypatch, cli, name):
    pretend(monkeypatch, False, False)
    done = cli(f"device={name}")
    assert (done.status, "not available" in done.err) == (2, True)

    path = train(*ALGOS["dqn"], "steps=5") / "config.yaml"
    path.write_text(path.read_text().replace("name: cpu", f"name: {name}"))
    assert cli("eval", path.parent).status == 0
    assert "goes on with device=auto" in cli("resume", path.parent, "steps=6").err
    assert yaml.safe_load(path.read_text())["device"]["name"] == "cpu"


@pytest.mark.parametrize(
    ("updates", "work", "images", "expected"),
    [
        (100, 1e5, False, (1, False)),
        (1e5, 1e5, False, (1, True)),
        (1e5, 1e8, False, (4, True)),
        (1e5, 1e5, True, (4, False)),
    ],
)
def test_auto_threads_and_compilation_follow_rules(monkeypatch, updates, work, images, expected):
    monkeypatch.setattr(device, "usable_cores", lambda: 4)
    monkeypatch.setattr(device, "has_compiler", lambda: True)
    cpu = Device("cpu")
    cpu.settle(updates=updates, work=work, images=images, debug=False)
    assert (cpu.threads, cpu.compile) == expected


def test_without_a_compiler_updates_run_eagerly(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    folder = train(*ALGOS["dqn"], "steps=30", "device.compile=true")
    assert capsys.readouterr().err.count("No C++ compiler") == 1
    assert yaml.safe_load((folder / "config.yaml").read_text())["device"]["compile"] is False


@pytest.mark.parametrize("name", ["cuda", "mps"])
@pytest.mark.parametrize("algo", ALGOS)
def test_an_accelerator_trains_and_resumes_exactly(name, algo, cli):
    if name not in device.available():
        pytest.skip(f"no {name} device")
    spaces = toy("Spaces", observation="float64", action="discrete" if algo == "dqn" else "float64")
    setting = [*ALGOS[algo], *spaces, "normalization=running", f"device={name}"]
    lengths = ["algo.epsilon_steps=50"] if algo == "dqn" else []
    folder = train(*setting, *lengths, "steps=50")
    assert cli("resume", folder, "steps=100").status == 0
    assert result(folder)["exact"]
    assert_same_run(folder, train(*setting, *lengths, "steps=100"))
