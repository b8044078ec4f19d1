import math

import pytest
import torch
import yaml

from rlx import device
from rlx.device import Device
from rlx.errors import RunError
from rlx.run.experience import base as experience
from rlx.run.nan_guard import Readings
from rlx.store.metrics import Meter

from helpers import ALGOS, assert_same_run, build, offline, record, result, toy, train

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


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


@pytest.mark.parametrize(
    ("work", "more", "chosen"),
    [
        (2e7, {}, "cpu"),
        (1e8, {}, "cuda"),
        (1e6, {"images": True}, "cuda"),
        (1, {"env_in_torch": True}, "cuda"),
    ],
)
def test_auto_takes_an_accelerator_only_where_it_pays(monkeypatch, work, more, chosen):
    pretend(monkeypatch, True, False)
    for name, expected in (("auto", chosen), ("cuda", "cuda")):
        (own := Device(name)).settle(
            **{"updates": 1, "work": work, "images": False, "debug": False} | more
        )
        assert own.chosen["name"] == expected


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
        (1e5, 2e7, False, (4, True)),
        (1e5, 1e5, True, (4, True)),
        (100, 1e5, True, (4, False)),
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


@pytest.mark.parametrize(("name", "compile"), [("cuda", False), ("cuda", True), ("mps", False)])
@pytest.mark.parametrize("algo", ALGOS)
def test_an_accelerator_trains_and_resumes_exactly(name, compile, algo, cli):
    if name not in device.available():
        pytest.skip(f"no {name} device")
    by_values = algo in ("dqn", "pqn")
    spaces = toy("Spaces", observation="float64", action="discrete" if by_values else "float64")
    setting = [*ALGOS[algo], *spaces, "normalization=running", f"device={name}"]
    setting.append(f"device.compile={compile}")
    lengths = ["algo.epsilon_steps=50", "algo.schedule_steps=99"] if by_values else []
    folder = train(*setting, *lengths, "steps=50")
    assert cli("resume", folder, "steps=100").status == 0
    assert result(folder)["exact"]
    assert_same_run(folder, train(*setting, *lengths, "steps=100"))


def test_a_gpus_way_of_sampling_and_reading_gives_the_same_run(monkeypatch):
    setting = *offline(record("CartPole-v1", 5, 20)), "steps=130", "checkpoint.every=33"
    usual = train(*setting)
    monkeypatch.setattr(experience, "is_worth_mirroring", lambda *_: True)
    run = build(*setting)
    run._readings = Readings(run._meter, run.folder, late=True)
    run.train()
    assert_same_run(run.folder, usual)


def test_a_loss_that_is_read_late_is_reported_with_its_own_step(tmp_path):
    readings, loss = Readings(Meter(), tmp_path, late=True), torch.zeros(())
    for step, value in enumerate([1, torch.nan, 2]):
        readings.add(step, {"loss/x": loss.fill_(value)})
    with pytest.raises(RunError, match="At step 1, loss/x is nan"):
        readings.catch_up()


@needs_cuda
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("algo", ["bc", "iql", "td3_bc", "cql"])
def test_an_update_never_waits_for_the_gpu(algo, compile, capsys):
    dataset = offline(record("Pendulum-v1", 3, 20))[1:]
    run = build(f"algo={algo}", *dataset, "device=cuda", f"device.compile={compile}")
    try:
        for step in range(1, 21):
            torch.cuda.set_sync_debug_mode("error" if step > 10 else "default")
            logged = run.algorithm.update(run.experience, step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(math.isfinite(value) for value in logged.values())
    assert "cannot be compiled" not in capsys.readouterr().err
