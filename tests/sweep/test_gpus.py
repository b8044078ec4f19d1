"""Sharing GPUs out, on made-up ids."""

import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from rlx.sweep.workers.gpus import Place

from helpers import ALGOS, SMALL, alive, own_network, wait_for

NOTING = [*SMALL, *ALGOS["ppo"], "env.id=made_up_gpus:Noting-v0", "steps=8", "device=auto"]
WIDE = "network.hidden=[1400,1400]"


@pytest.fixture
def sweep(monkeypatch):
    started = []

    def start(names, *overrides, before=()):
        own = [f"env.kwargs.name={names}", f"hydra.sweep.dir=sweep_{names[0]}", *overrides]
        with Path(f"err_{names[0]}").open("w") as err:
            command = [*before, sys.executable, "-m", "rlx", "-m", *NOTING, *own]
            started.append(psutil.Popen(command, stderr=err, stdout=subprocess.DEVNULL))
        return started[-1]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with tempfile.TemporaryDirectory() as short:  # for the locks, and for Ray's sockets
        monkeypatch.setenv("TMPDIR", short)
        yield start
        for process in alive(started):
            for each in (*process.children(recursive=True), process):
                each.kill()


def hold(names):
    for name in names:
        Path(f"hold_{name}").touch()


def seen_by(name):
    note = Path(f"gpus_{name}")
    wait_for(lambda: note.exists() and note.read_text())
    return note.read_text()


def test_a_job_gets_the_gpu_with_the_fewest_jobs_up_to_its_limit(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    places = [Place(["3", "5"], None) for _ in range(6)]
    assert [place.take() for place in places] == ["3", "5"] * 3
    for number in (0, 3, 5):
        places[number].release()
    assert Place(["3", "5"], 1).take() is None
    assert Place(["3", "5"], 2).take() == "5"


def test_a_job_with_several_processes_gets_as_many_gpus_or_none(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    single, pair, other = (Place(["0", "1", "2"], 1, wanted) for wanted in (1, 2, 2))
    assert (single.take(), pair.take()) == ("0", "1,2")
    single.release()
    assert other.take() is None
    pair.release()
    assert other.take() == "0,1"


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["submitit_local", "ray"])
def test_a_launcher_that_hides_the_gpus_still_spreads_its_jobs(launcher, sweep, monkeypatch):
    if launcher == "ray" and sys.version_info >= (3, 14):
        pytest.skip("no Ray launcher on 3.14")
    monkeypatch.setenv("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "1")  # as older releases of Ray do
    on_ray = ["+hydra.launcher.ray.init.num_cpus=2"] * (launcher == "ray")
    before = own_network() if on_ray else ()
    hold("ab")
    driver = sweep("a,b", WIDE, f"hydra/launcher={launcher}", *on_ray, before=before)
    assert {seen_by("a"), seen_by("b")} == {"3", "5"}
    for name in "ab":
        Path(f"hold_{name}").unlink()
    assert driver.wait(200) == 0


@pytest.mark.slow
def test_sweeps_under_the_default_launcher_share_the_gpus_and_one_on_the_cpu_needs_none(sweep):
    hold("abc")
    drivers = [sweep("a", "jobs_per_gpu=1")]  # its small network stays on the CPU
    seen_by("a")
    drivers += [sweep(name, WIDE, "jobs_per_gpu=1") for name in "bc"]
    assert {seen_by("b"), seen_by("c")} == {"3", "5"}
    drivers.append(sweep("d", WIDE, "jobs_per_gpu=1"))
    assert sweep("e", "jobs_per_gpu=1").wait(200) == 0
    wait_for(lambda: "Waiting for a GPU" in Path("err_d").read_text())
    assert not Path("gpus_d").exists()
    Path("hold_c").unlink()
    assert seen_by("d") == seen_by("c")
    for name in "ab":
        Path(f"hold_{name}").unlink()
    assert [driver.wait(200) for driver in drivers] == [0] * 4
