import json
import math
from types import SimpleNamespace

import pytest
import torch
import yaml

from rlx import device
from rlx.api.resume import reopen
from rlx.device import Device
from rlx.errors import RunError
from rlx.reproducibility import system
from rlx.run.experience import base as experience
from rlx.run.nan_guard import Readings
from rlx.run.run import Occasion
from rlx.store.metrics import Meter
from rlx.util import unsigned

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
    assert Device("auto").settled(updates=1, work=1, images=True, debug=True).torch.type == chosen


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
        sizes = {"updates": 1, "work": work, "images": False, "debug": False} | more
        assert Device(name).settled(**sizes).name == expected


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
        (3e3, 1e5, False, (1, "quick")),
        (9e4, 1e5, False, (1, "quick")),
        (9e3, 2e7, False, (4, False)),
        (9e4, 2e7, False, (4, True)),
        (9e4, 1e5, True, (4, True)),
        (1e5, 1e5, False, (1, True)),
        (1e5, 2e7, False, (4, True)),
        (1e5, 1e5, True, (4, True)),
        (100, 1e5, True, (4, False)),
    ],
)
def test_auto_threads_and_compilation_follow_rules(monkeypatch, updates, work, images, expected):
    monkeypatch.setattr(device, "usable_cores", lambda: 4)
    monkeypatch.setattr(device, "has_compiler", lambda: True)
    cpu = Device("cpu").settled(updates=updates, work=work, images=images, debug=False)
    assert (cpu.threads, cpu.compile) == expected


@pytest.mark.parametrize("key", [{"fastpath": False}, {"precision": "bfloat16"}, {"threads": 2}])
def test_auto_compiles_quickly_only_a_plain_run(monkeypatch, key):
    monkeypatch.setattr(device, "has_compiler", lambda: True)
    cpu = Device("cpu", **key).settled(updates=20_000, work=10**5, images=False, debug=False)
    assert cpu.compile is True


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
    by_values = "qn" in algo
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
    run._training.readings = Readings(
        run._training.meter, run.folder, late=True, on_accelerator=True
    )
    run.train()
    assert_same_run(run.folder, usual)


def test_a_loss_that_is_read_late_is_reported_with_its_own_step(tmp_path):
    readings, loss = Readings(Meter(), tmp_path, late=True, on_accelerator=True), torch.zeros(())
    for step, value in enumerate([1, torch.nan, 2]):
        readings.add(step, {"loss/x": loss.fill_(value)})
    with pytest.raises(RunError, match="At step 1, loss/x is nan"):
        readings.catch_up()


def test_float32_on_cuda_is_not_tf32(monkeypatch):
    pretend(monkeypatch, True, False)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    cudnn = torch.backends.cudnn

    def takes_tf32():
        precisions = cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul
        return [cudnn.allow_tf32, *(each.fp32_precision == "tf32" for each in precisions)]

    before = takes_tf32()
    with Device("cuda", threads=1).activated():
        assert not any(takes_tf32())
        assert torch.are_deterministic_algorithms_enabled()
    assert takes_tf32() == before == [True, True, True, False]
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("recorded", "allocated", "exact"),
    [(False, 0, True), (None, 0, True), (True, 0, False), (False, 1, False)],
)
def test_another_gpu_counts_only_if_the_run_used_one(recorded, allocated, exact, monkeypatch, cli):
    """An env may use the GPU beside `device=cpu`. An earlier release did not record the use."""
    path = train(*ALGOS["dqn"], "steps=5") / "system.json"
    first = json.loads(path.read_text())
    del first["uses_accelerator"]
    first |= {} if recorded is None else {"uses_accelerator": recorded}
    path.write_text(json.dumps(first | {"accelerator": {"type": "cuda", "name": "one"}}))
    monkeypatch.setattr(system, "_accelerator", lambda: {"type": "cuda", "name": "another"})
    gpu = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        max_memory_allocated=lambda: allocated,
    )
    monkeypatch.setattr(device, "cuda", lambda: gpu)
    assert cli("resume", path.parent, "steps=6").status == 0
    assert result(path.parent)["exact"] == exact


DEPTHS = [*ALGOS["ppo"], "env.id=torch_envs:Depths-v0", "env.num_envs=2", "algo.rollout_steps=8"]


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_an_env_in_torch_trains_on_unsigned_observations_as_on_signed_ones(dtype):
    setting = *DEPTHS, "steps=32"
    assert_same_run(*(train(*setting, f"env.kwargs.dtype={each}") for each in (dtype, "int64")))


def test_unsigned_observations_outside_their_bounds_are_noticed(capsys):
    train(*DEPTHS, "steps=16", "eval.episodes=0")
    assert "observation['depth']" not in capsys.readouterr().err
    train(*DEPTHS, "steps=16", "eval.episodes=0", "env.kwargs.low=5000")
    assert "observation['depth']" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", unsigned.AS_SIGNED)
def test_unsigned_numbers_keep_their_top_bit(dtype):
    top = torch.iinfo(dtype).max
    values = torch.tensor([top // 2 + 1, 3, top, top // 2], dtype=dtype)
    assert [each.tolist() for each in unsigned.extremes(values.view(2, 2))] == [3, top]
    with unsigned.UnsignedIndexing():
        values[torch.tensor([1])] = values[torch.tensor([2])]
        values[3] = 7
        taken = torch.compile(lambda x: x[torch.arange(4)], backend="eager", fullgraph=True)(values)
    assert (taken.dtype, taken.tolist()) == (dtype, [top // 2 + 1, top, top, 7])


def test_an_env_that_cannot_load_its_own_state_fails_the_resume():
    run = train(*DEPTHS, "env.id=torch_envs:Unloadable-v0", "steps=16")
    with pytest.raises(ZeroDivisionError):
        reopen(run, ["steps=32"], False, Occasion()).train()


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
