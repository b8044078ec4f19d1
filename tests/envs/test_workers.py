"""Workers: no process is left, nothing hangs, and failures are named."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from helpers import ALGOS, SMALL, alive, result, start_process, toy, wait_for

ASYNC = [*SMALL, *ALGOS["ppo"], "env.num_envs=2", "env.vector=async"]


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
def test_a_signal_to_every_process_leaves_a_checkpoint_and_no_worker(under_way, number, cli):
    run, workers = under_way(*toy("Walk"), "checkpoint.every=100", sign="run/checkpoints/step_*")
    assert "Another process is running" in cli("resume", "run").err
    for pid in [*(worker.pid for worker in workers), run.pid]:
        os.kill(pid, number)
    run.join(120)
    assert run.exitcode == 128 + number
    assert not alive(workers)
    assert Path(f"run/checkpoints/step_{result('run')['steps']:012d}.pt").exists()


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


def test_a_worker_does_not_import_torch():
    modules = "rlx.envs.vector.worker, rlx.envs.vector.replayable_env, rlx.envs.maker"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
