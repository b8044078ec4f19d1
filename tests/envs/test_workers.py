"""Workers: no process is left, nothing hangs, and failures are named."""

import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from _pytest.logging import LogCaptureHandler

from rlx.store.checkpoints import Checkpoints

from helpers import (
    ALGOS,
    SMALL,
    alive,
    assert_same_run,
    odd,
    paired,
    result,
    start_process,
    toy,
    train,
    wait_for,
)

ASYNC = [*SMALL, *ALGOS["ppo"], "env.num_envs=2", "env.vector=async", "env.workers=2"]
THIRD = """
import gymnasium, toy_envs
made = []
def third(fault):
    made.append(fault)
    return toy_envs.Faulty(fault, at=40 if len(made) == 3 else -1)
gymnasium.registry.pop("Third-v0", None)
gymnasium.register("Third-v0", third)
"""


def workers_of(pid):
    return [
        child
        for child in alive(psutil.Process(pid).children())
        if "rlx.envs.vector.worker" in child.cmdline()
    ]


@pytest.fixture
def under_way():
    started = []

    def start(*overrides, sign):
        started.append(start_process(*ASYNC, "steps=1e9", "hydra.run.dir=run", *overrides))
        wait_for(lambda: list(Path().glob(sign)))
        workers = workers_of(started[-1].pid)
        assert len(workers) == 2
        return started[-1], workers

    yield start
    for process in started:
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_to_every_process_leaves_a_checkpoint_and_no_worker(under_way, number, cli):
    run, workers = under_way(*toy("Walk"), "checkpoint.every=100", sign="run/checkpoints/step_*")
    assert "Another process is running" in cli("resume", "run").err
    for pid in [*(worker.pid for worker in workers), run.pid]:
        os.kill(pid, number)
    run.join(120)
    assert run.exitcode == 128 + number
    assert not alive(workers)
    assert Path(f"run/checkpoints/step_{result('run')['steps']:012d}.pt").exists()


@pytest.mark.slow
def test_the_time_that_a_job_is_suspended_does_not_count_as_a_hang(under_way):
    keys = "env.timeout=2", "device.compile=false"
    run, workers = under_way(*toy("Walk"), *keys, sign="run/metrics.jsonl")
    wait_for(lambda: Path("run/metrics.jsonl").stat().st_size)
    driver = psutil.Process(run.pid)
    for worker in workers:
        worker.suspend()
    time.sleep(0.2)  # until the run waits for them
    driver.suspend()
    time.sleep(3)
    driver.resume()
    time.sleep(0.2)
    for worker in alive(workers):
        worker.resume()
    written = Path("run/metrics.jsonl").stat().st_size
    wait_for(lambda: not run.is_alive() or Path("run/metrics.jsonl").stat().st_size > written)
    assert result("run")["status"] == "running"


@pytest.mark.slow
def test_workers_leave_when_the_run_is_killed_even_if_their_env_hangs(under_way):
    run, workers = under_way(*toy("Faulty", fault="hang"), sign="hanging")
    run.kill()
    wait_for(lambda: not alive(workers))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exit", "The worker of env 0 died with exit status 7"),
        ("raise", "ZeroDivisionError: the env's own mistake"),
        ("nan_observation", "At step 100, the env gave bad data: observation has the value nan"),
    ],
)
def test_a_failing_worker_fails_the_run_by_name(fault, message, cli):
    done = cli(*ASYNC, *toy("Faulty", fault=fault), "steps=500", "hydra.run.dir=run")
    assert (done.status, result("run")["status"]) == (1, "failed")
    assert message in done.err
    assert message in Path("run/run.log").read_text()
    assert not workers_of(os.getpid())


@pytest.mark.slow
def test_the_number_of_workers_changes_nothing_and_may_change_on_resume(cli):
    setting = [*ALGOS["dqn"], *toy("Walk"), "env.num_envs=5", "algo.epsilon_steps=9"]
    setting.append("algo.schedule_steps=9")
    run = train(*setting, "env.vector=async", "env.workers=3", "steps=60")
    assert cli("resume", run, "steps=90", "env.workers=1").status == 0
    assert cli("resume", run, "steps=120", "env.workers=2").status == 0
    assert_same_run(run, train(*setting, "steps=120"))


def shared_memory():
    """The boards that this process has mapped. They have no name, and end with their last user."""
    gc.collect()
    maps = Path("/proc/self/maps").read_text().splitlines()
    return {line for line in maps if "memfd:rlx" in line}


@pytest.mark.parametrize(
    ("fault", "message"), [("hang", "has hung"), ("killed", "died of signal 9")]
)
@pytest.mark.slow
def test_the_env_at_fault_is_named_among_a_workers_many(fault, message, cli, monkeypatch):
    # pytest keeps logged tracebacks, and through them the run.
    monkeypatch.setattr(LogCaptureHandler, "emit", lambda *_: None)
    Path("third.py").write_text(THIRD)
    before = shared_memory()
    env = ["env.id=third:Third-v0", f"env.kwargs.fault={fault}", "env.num_envs=4", "env.workers=1"]
    done = cli(*ASYNC, *env, "env.timeout=1", "checkpoint.every=100", "hydra.run.dir=run")
    sys.modules.pop("third")
    assert (done.status, f"The worker of env 2 {message}" in done.err) == (1, True), done.err
    assert (workers_of(os.getpid()), shared_memory() - before) == ([], set())
    assert Checkpoints(Path("run/checkpoints")).newest()["step"] == 100


def test_an_env_that_allows_one_instance_in_a_process_gets_a_worker_each(cli):
    setting = [*ASYNC, *odd("OnePerProcess"), "steps=48", "env.workers=1"]
    assert "a worker of its own" in (train(*setting) / "run.log").read_text()
    refused = cli(*setting, "env.vector=sync")
    assert (refused.status, "use env.vector=async" in refused.err) == (1, True)


def test_a_worker_does_not_import_torch():
    modules = "rlx.envs.vector.worker, rlx.envs.factory"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_replay_of_a_long_episode_is_no_hang(cli):
    slow = ["env.vector=async", "env.timeout=0.2", "eval.episodes=0", "env.kwargs.seconds=0.02"]
    run = train(*ALGOS["dqn"], *paired("Lever", length=0), *slow, "steps=200")
    assert cli("resume", run, "steps=201").status == 0  # four seconds, where two are allowed
    assert result(run)["exact"]
