"""Starting the ranks of a run, and ending them."""

import ipaddress
import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rlx.store.checkpoints import Checkpoints
from rlx.util.processes import start_module

from helpers import (
    ALGOS,
    REPOSITORY,
    SMALL,
    alive,
    assert_same_run,
    own_network,
    result,
    start_process,
    toy,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow
SHARED = [*ALGOS["dqn"], "env.num_envs=2", "device.processes=2", "checkpoint.every=100"]
DOOMED = [*SMALL, *SHARED, "env.id=rank_parts:Doomed-v0", "steps=1e7", "hydra.run.dir=run"]


def under_way(*overrides):
    """The command's process, and each rank's, once there is a checkpoint."""
    process = start_process(*DOOMED, *overrides)
    wait_for(lambda: list(Path("run").glob("checkpoints/step_*.pt")) or not process.is_alive())
    return process, [psutil.Process(int(Path(f"pid_{rank}").read_text())) for rank in (0, 1)]


@pytest.mark.parametrize(
    ("fault", "rank", "message"),
    [
        ("SIGKILL", 1, "Rank 1 died of signal 9."),
        ("raise", 1, "Rank 1 failed: ZeroDivisionError: the env's own mistake"),
        ("hang", 1, "Rank 1 hung for 20 seconds."),
        ("hang", 0, "Rank 0 hung for 20 seconds."),
        ("SIGKILL", 0, None),
    ],
)
def test_a_lost_rank_ends_all_and_is_named(fault, rank, message):
    process, ranks = under_way(f"env.kwargs={{fault:{fault},on:{rank}}}", "device.timeout=20")
    Path("now").touch()
    process.join(120)
    wait_for(lambda: not alive(ranks))
    assert len(Checkpoints(Path("run/checkpoints")).newest()["ranks"]) == 1
    if message is not None:
        assert (process.exitcode, result("run")["status"]) == (1, "failed")
        assert message in result("run")["error"]
    assert ("in step" in Path("run/run.log").read_text()) == (fault == "raise")


def test_the_others_start_before_the_config_is_checked_and_end_if_it_is_wrong(cli, monkeypatch):
    started = []

    def noted(*arguments, **options):
        started.append(start_module(*arguments, **options))
        return started[-1]

    monkeypatch.setattr("rlx.ranks.starting.start_module", noted)
    monkeypatch.setattr("rlx.ranks.starting.usable_cores", lambda: 2)
    assert cli(*SMALL, *SHARED, "algo.lr=-1").status == 2
    assert [each.poll() for each in started] == [-signal.SIGKILL]


def test_a_local_group_listens_on_loopback_and_stops_in_order_at_a_signal_to_any_rank():
    process, ranks = under_way()
    sockets = [each for rank in ranks for each in rank.net_connections()]
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    for address in (ipaddress.ip_address(each.laddr.ip) for each in sockets):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
    ranks[1].terminate()
    process.join(120)
    assert (process.exitcode, alive(ranks)) == (128 + signal.SIGTERM, [])
    assert Checkpoints(Path("run/checkpoints")).newest()["step"] == result("run")["steps"]


def test_the_tasks_of_a_slurm_step_make_the_same_run():
    settings = [*SHARED, *toy("Walk"), "steps=80"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        step = {"MASTER_PORT": free.getsockname()[1], "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    step |= {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 1}
    tasks = [
        start_process(*SMALL, *settings, **step, SLURM_PROCID=n, SLURM_LOCALID=n) for n in (0, 1)
    ]
    for task in tasks:
        task.join(200)
    assert [task.exitcode for task in tasks] == [0, 0]
    (folder,) = (path.parent for path in Path("outputs").rglob("*.json") if path.stem == "result")
    assert_same_run(folder, train(*settings))


@pytest.mark.skipif(not (shutil.which("ip") and shutil.which("nsenter")), reason="needs iproute2")
def test_two_nodes_under_torchrun_lose_one_and_resume_exactly():
    settings = [*SHARED, *toy("Walk"), "steps=3000", "checkpoint.every=500"]
    script = [sys.executable, REPOSITORY / "tests/support/two_ranks.py"]
    done = subprocess.run([*own_network(), *script, *SMALL, *settings], timeout=400)
    assert done.returncode == 0, Path("err_0").read_text()
    killed = json.loads(Path("killed.json").read_text())
    assert (killed["status"], killed["left"]) == (1, [])
    assert "rlx: Rank 1 died, or cannot be reached." in killed["err"]
    assert json.loads(killed["result"])["status"] == "failed"
    assert result("run")["exact"]
    assert_same_run("run", train(*settings))
