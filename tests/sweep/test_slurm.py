"""Waiting for Slurm's jobs, on stand-ins for its commands."""

import os
from pathlib import Path

import pytest
from submitit.slurm.slurm import SlurmJob

from rlx.sweep import job
from rlx.sweep.workers import slurm

from helpers import SMALL

COMMANDS = {
    "srun": "",
    "sbatch": 'cp "$1" script; echo Submitted batch job 7',
    "squeue": "cat queue",
    "scancel": 'echo "$@" > cancelled; : > queue',
}


@pytest.fixture
def submitted(monkeypatch, tmp_path):
    for name, script in COMMANDS.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", 0)
    Path("queue").write_text("7_1\n")
    return [SlurmJob(tmp_path, f"7_{number}") for number in range(2)]


def test_a_lost_job_is_named_and_ctrl_c_cancels_what_is_queued(submitted, capsys):
    array = slurm.Array(submitted, Path("stop"), on_slurm=True)
    assert array.outcome(submitted[0]) == job.INTERRUPTED
    assert "7_0 was cancelled or lost" in capsys.readouterr().err
    assert not Path("cancelled").exists()
    Path("stop").touch()
    assert array.outcome(submitted[1]) == job.INTERRUPTED
    assert Path("cancelled").read_text() == "--state=PENDING 7\n"


def test_the_launchers_keys_reach_sbatch_and_every_lost_job_is_named(submitted, cli):
    Path("queue").write_text("")
    keys = ["hydra/launcher=slurm", "hydra.launcher.partition=long", "hydra.launcher.mem_gb=3"]
    done = cli("-m", *SMALL, "algo=ppo", "seed=0,1", *keys)
    assert (done.status, done.err.count("was cancelled or lost")) == (1, 2), done.err
    for option in ("partition=long", "mem=3GB", "time=240", "signal=USR2@120", "array=0-1"):
        assert f"#SBATCH --{option}" in Path("script").read_text()
