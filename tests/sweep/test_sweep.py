"""Grids, on Hydra's basic launcher."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from helpers import ALGOS, SMALL, assert_same_run, contents, result, run_process, toy, train

WALK = [*ALGOS["ppo"], *toy("Walk"), "steps=100"]
SWEEP = ["-m", *SMALL, *WALK, "hydra.sweep.dir=sweep"]


def test_each_job_has_its_folder_and_the_result_that_it_has_alone(cli):
    done = cli(*SWEEP, "algo.lr=1e-4,1e-3", "seed=0,1")
    assert done.status == 0
    assert [line.split()[:4] for line in done.out.splitlines()[1:]] == [
        [str(job), f"algo.lr={lr}", f"seed={seed}", "finished"]
        for job, (lr, seed) in enumerate([(1e-4, 0), (1e-4, 1), (1e-3, 0), (1e-3, 1)])
    ]
    assert_same_run("sweep/3", train(*WALK, "algo.lr=1e-3", "seed=1"))
    assert len({result(f"sweep/{job}")["fingerprint"] for job in range(4)}) == 4


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("algo.lr=1e-3,-1", "algo.lr=-1"),
        ("algo.lrr=1,2", "Did you mean algo.lr?"),
        ("env.id=toy_envs:Walk-v0,CartPol-v1", "With env.id=CartPol-v1: "),
        ("buffer=rollout,replay", "With buffer=replay: algo=ppo cannot learn"),
        ("algo.lr=interval(0.1,1)", "hydra/sweeper=optuna"),
        ("hydra.sweep.subdir=same", "gives 2 jobs the folder"),
        ("hydra.sweep.subdir=../out", "must lie inside"),
        ("hydra/launcher=jobib", "Did you mean joblib?"),
    ],
)
def test_a_mistake_in_any_job_is_refused_before_the_first_starts(grid, message, cli):
    done = cli(*SWEEP, "seed=0,1", grid)
    assert (done.status, message in done.err) == (2, True), done.err
    assert not list(Path().iterdir())


def test_an_experiment_can_hold_the_grid_and_name_the_folders(cli):
    Path("experiments").mkdir()
    hydra = {"mode": "MULTIRUN", "sweeper": {"params": {"env.kwargs.length": "5,6", "seed": "7,8"}}}
    hydra["sweep"] = {"subdir": "${env.kwargs.length}/${seed}"}
    Path("experiments/grid.yaml").write_text(yaml.safe_dump({"hydra": hydra}))
    assert cli("+experiment=grid", *SWEEP[1:], "seed=3").status == 0
    assert sorted(str(path.parent) for path in Path().rglob("result.json")) == [
        "sweep/5/3",
        "sweep/6/3",
    ]


@pytest.mark.slow
def test_failures_are_recorded_the_others_go_on_and_a_retry_takes_them_up(cli):
    Path("flaky.py").write_text(
        "import os, gymnasium, toy_envs\n"
        "def make(fault):\n"
        "    if fault == 'making' and not os.path.exists('mended'):\n"
        "        raise KeyError('cannot be made')\n"
        "    return toy_envs.Faulty(None if os.path.exists('mended') else fault)\n"
        "gymnasium.register('Flaky-v0', make)\n"
    )
    faults = "env.kwargs.fault=raise,making,none,nan_observation"
    done = cli(*SWEEP, "env.id=flaky:Flaky-v0", faults)
    assert done.status == 1
    assert [result(f"sweep/{job}")["status"] for job in range(4)].count("failed") == 3
    for job, cause in {0: "the env's own mistake", 1: "cannot be made", 3: "nan"}.items():
        assert cause in done.out.splitlines()[1 + job]
        assert "Traceback" in (logged := Path(f"sweep/{job}/run.log").read_text())
        assert cause in logged

    Path("mended").touch()
    before = contents("sweep")
    assert cli("resume", "sweep").status == 1
    assert contents("sweep") == before
    assert cli("resume", "sweep", "--retry-failed").status == 0
    assert contents("sweep/2").items() <= before.items()
    assert len({result(f"sweep/{job}")["fingerprint"] for job in range(4)}) == 1


@pytest.mark.parametrize(("blow", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
@pytest.mark.slow
def test_resume_finishes_a_moved_sweep_whose_experiment_has_changed(blow, status, cli):
    Path("experiments").mkdir()
    (experiment := Path("experiments/mine.yaml")).write_text("algo: {lr: 0.01}")
    more = ["imports=[saboteur]", "checkpoint.every=24"]
    sweep = [*SWEEP, *more, "+experiment=mine", "seed=0,1,2"]
    assert run_process(*sweep, SABOTAGE=f"{blow} step 160") == status
    assert not Path("sweep/2/config.yaml").exists()

    experiment.write_text("algo: {lr: 0.5}")
    Path("sweep").rename("moved")
    first = contents("moved/0")
    assert cli("resume", "moved", "algo.lr=1").status == 2
    assert cli("resume", "moved").status == 0
    assert contents("moved/0") == first
    for seed in (1, 2):
        assert_same_run(f"moved/{seed}", train(*WALK, *more, "algo.lr=0.01", f"seed={seed}"))


@pytest.mark.slow
def test_a_sweep_is_extended_but_never_written_over(cli):
    assert cli(*SWEEP, "seed=0,1").status == 0
    before = contents("sweep")
    assert "already holds" in cli(*SWEEP, "seed=2,3").err
    assert "already holds" in cli(*SMALL, *WALK, "hydra.run.dir=sweep").err
    assert cli("resume", "sweep", "steps=50").status == 2
    assert "No job is left" in cli("resume", "sweep", "stpes=200").err
    assert result("sweep/0") == json.loads(before["sweep/0/result.json"])
    assert cli("resume", "sweep", "steps=120").status == 0
    assert [result(f"sweep/{job}")["steps"] for job in (0, 1)] == [120, 120]

    Path("sweep/0/job.yaml").write_text("{")
    done = cli("resume", "sweep", "steps=130")
    assert (done.status, "unreadable" in done.out, result("sweep/1")["steps"]) == (1, True, 130)


def test_a_job_that_calls_exit_fails_alone(cli):
    assert cli(*SWEEP, *toy("Faulty"), "env.kwargs.fault=quit,none").status == 1
    assert [result(f"sweep/{job}")["status"] for job in (0, 1)] == ["failed", "finished"]


def test_a_strangers_sweep_runs_nothing_without_trust(cli, monkeypatch, tmp_path):
    assert cli(*SWEEP, "seed=0,1", "+hydra.job.env_set.A=b").status == 0
    shutil.rmtree("sweep/1/checkpoints")
    for name in ("config.yaml", "result.json", "metrics.jsonl", "system.json"):
        Path("sweep/1", name).unlink()
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path / "another"))
    assert "its launcher or study" in cli("resume", "sweep").err

    record = json.loads(Path("sweep/sweep.json").read_text())
    Path("sweep/sweep.json").write_text(json.dumps(record | {"environment": {}}))
    assert "toy_envs, pass --trust" in cli("resume", "sweep").err
    assert cli("resume", "sweep", "--trust").status == 0
