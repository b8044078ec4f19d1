"""The real launchers, each started as a user would."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import yaml

from helpers import (
    ALGOS,
    SMALL,
    alive,
    assert_same_run,
    offline,
    own_network,
    record,
    result,
    toy,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow
needs_ray = pytest.mark.skipif(sys.version_info >= (3, 14), reason="no Ray launcher on 3.14")
WALK = [*ALGOS["ppo"], *toy("Walk"), "steps=100"]
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


@pytest.fixture
def sweep():
    started = []

    def start(*overrides, before=(), base=(*SMALL, *WALK)):
        command = [*before, sys.executable, "-m", "rlx", "-m", *base, "hydra.sweep.dir=sweep"]
        started.append(psutil.Popen([*command, *overrides], start_new_session=True))
        return started[-1]

    yield start
    for process in alive(started):
        for each in (*process.children(recursive=True), process):
            each.kill()


@pytest.mark.parametrize(
    "launcher", ["joblib", "submitit_local", pytest.param("ray", marks=needs_ray)]
)
def test_the_users_modules_and_experiments_reach_the_workers(launcher, sweep, cli):
    Path("experiments").mkdir()
    Path("experiments/mine.yaml").write_text(
        f"defaults: [override /normalization: {launcher}]\nimports: [for_{launcher}]"
    )
    Path(f"for_{launcher}.py").write_text(
        "import rlx, rlx.normalization\n"
        "class Double(rlx.normalization.Normalizer):\n"
        "    def forward(self, observation): return 2 * observation\n"
        f"rlx.register('normalization', '{launcher}', Double)\n"
    )
    setting = ["+experiment=mine", "env.num_envs=2", "env.vector=async"]
    before = own_network() if launcher == "ray" else ()
    assert sweep(*setting, "seed=0,1", f"hydra/launcher={launcher}", before=before).wait(400) == 0
    assert_same_run("sweep/1", train(*WALK, *setting, "seed=1"))


@needs_ray
def test_ray_starts_anew_where_a_dead_cluster_left_its_address(sweep, monkeypatch):
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets allow no long path
        monkeypatch.setenv("RAY_TMPDIR", short)
        Path(short, "ray").mkdir()
        Path(short, "ray", "ray_current_cluster").write_text("127.0.0.1:6379")
        assert sweep("seed=0", "hydra/launcher=ray", before=own_network()).wait(400) == 0
    assert result("sweep/0")["status"] == "finished"


def test_a_launchers_worker_starts_without_torch():
    code = "import sys, rlx.sweep.launcher; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_joblib_shares_the_cores_out_and_a_crash_takes_no_other_job_with_it(sweep):
    wide = ["device.threads=auto", "network.hidden=[1024,1024]", "batch.size=24"]
    faulty = ["env.id=toy_envs:Faulty-v0", *wide]
    assert sweep(*faulty, "env.kwargs.fault=exit,none,raise", *JOBLIB).wait(300) == 1
    assert [result(f"sweep/{job}")["error"] for job in range(3)] == [
        "Its process died with exit status 7.",
        None,
        "ZeroDivisionError: the env's own mistake",
    ]
    threads = yaml.safe_load(Path("sweep/1/config.yaml").read_text())["device"]["threads"]
    assert threads <= max(os.cpu_count() // 2, 1)
    alone = train(*WALK, *faulty, "env.kwargs.fault=none", f"device.threads={threads}")
    assert_same_run("sweep/1", alone)


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_a_stopped_joblib_sweep_leaves_no_process_and_resumes(send, number, status, sweep, cli):
    slow = [*toy("Gated", at=60), "checkpoint.every=48"]
    driver = sweep(*slow, "seed=0,1,2", *JOBLIB)
    wait_for(lambda: len(list(Path().glob("at_gate_*"))) == 2)
    processes = driver.children(recursive=True)
    send(driver.pid, number)
    assert driver.wait(100) == status
    wait_for(lambda: not alive(processes))
    stopped = "running" if number == signal.SIGKILL else "interrupted"
    assert [result(f"sweep/{job}")["status"] for job in (0, 1)] == [stopped] * 2
    assert not Path("sweep/2/config.yaml").exists()

    Path("gate_open").touch()
    assert cli("resume", "sweep", "hydra/launcher=basic").status == 0
    for seed in (0, 2):
        assert_same_run(f"sweep/{seed}", train(*WALK, *slow, f"seed={seed}"))


@pytest.mark.parametrize("first", [signal.SIGUSR2, signal.SIGTERM])
def test_a_preempted_submitit_job_checkpoints_is_requeued_and_resumes_exactly(first, sweep):
    slow = toy("Gated", at=60)
    driver = sweep(*slow, "hydra/launcher=submitit_local")
    wait_for(lambda: list(Path().glob("at_gate_*")))
    job = psutil.Process(int(next(Path().glob("at_gate_*")).name.removeprefix("at_gate_")))
    (task := job.parent()).send_signal(first)  # Slurm signals its task alone
    wait_for(lambda: result("sweep/0")["status"] == "interrupted")
    if first == signal.SIGTERM:  # Slurm would now requeue it unasked
        task.send_signal(signal.SIGUSR2)
    Path("gate_open").touch()
    assert driver.wait(200) == 0
    assert "Resuming at step" in Path("sweep/0/run.log").read_text()
    assert_same_run("sweep/0", train(*WALK, *slow))


@pytest.mark.parametrize(
    ("name", "key"),
    [("slurm", "partition"), pytest.param("ray_cluster", "address: auto", marks=needs_ray)],
)
def test_the_ready_configs_compose(name, key):
    command = [sys.executable, "-m", "rlx", f"hydra/launcher={name}", "--cfg", "hydra"]
    assert key in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@needs_ray
def test_two_ray_nodes_need_shared_storage_and_take_over_each_others_jobs():
    # The dataset is found only through the driver's MINARI_DATASETS_PATH.
    setting = [*offline(record("CartPole-v1", 3, 20)), "steps=6000", "checkpoint.every=200"]
    setting.append("device.compile=false")  # so that no job is over before the other has begun
    sweep = ["-m", *SMALL, *setting, "seed=0,1", "hydra/launcher=ray_cluster"]
    command = [*own_network(), sys.executable, "-m", "two_nodes", *sweep]
    assert subprocess.run(command, timeout=600).returncode == 0
    status, message = json.loads(Path("unshared.json").read_text())
    assert (status, "must be on shared storage" in message) == (2, True), message
    killed = json.loads(Path("killed.json").read_text())
    (job,) = [Path(command[-2]) for command in killed if "rlx.sweep.job" in command]
    assert json.loads((job / "system.json").read_text())["resumes"]
    assert_same_run(job, train(*setting, f"seed={job.name}"))
