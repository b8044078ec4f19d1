"""A job gets what the sweep's other jobs got, whenever it runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import minari
import pytest
import yaml

from helpers import (
    ALGOS,
    SMALL,
    assert_same_run,
    contents,
    offline,
    record,
    research,
    result,
    run_process,
    toy,
    train,
)

WALK = [*ALGOS["ppo"], *toy("Walk"), "steps=48"]
GRID = ["-m", *SMALL, "hydra.sweep.dir=sweep"]
TASKS = [
    *ALGOS["dqn"],
    *research("Dial"),
    "variants={a:{kwargs:{level:1.0}},b:{kwargs:{level:2.0}}}",
    *("tasks=sequence", "tasks.order=[a,b]", "steps=40"),
]


def config(job):
    return yaml.safe_load(Path(f"sweep/{job}/config.yaml").read_text())


def states(cli):
    jobs = json.loads(cli("status", "sweep", "--json").out)["jobs"]
    return [(job["status"], job["steps"]) for job in jobs]


@pytest.mark.slow
def test_an_extension_outlives_a_kill(cli):
    assert run_process(*GRID, *WALK, "imports=[saboteur]", "seed=0,1") == 0
    assert run_process("resume", "sweep", "steps=200", SABOTAGE="SIGKILL step 30") == -9
    assert states(cli) == [("killed", 200), ("waiting", 200)]
    assert run_process("resume", "sweep") == 0
    assert states(cli) == [("finished", 200)] * 2


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.slow
def test_an_added_job_is_the_run_that_it_would_have_been_from_the_start(recorded, cli):
    assert cli(*GRID, *TASKS, "seed=0").status == 0
    alone = train(*TASKS, "seed=1")
    for overrides in (["steps=70", "eval.episodes=2"], ["steps=100"], ["eval.max_steps=3"]):
        assert cli("resume", "sweep", *overrides).status == 0
        assert cli("resume", alone, *overrides).status == 0
    if not recorded:  # as an earlier release left it
        sweep = json.loads(Path("sweep/sweep.json").read_text())
        Path("sweep/sweep.json").write_text(json.dumps(sweep | {"changes": None}))
    assert cli("resume", "sweep", "--trust", "--add", "seed=1").status == 0
    assert (config(1)["tasks"]["steps"], config(1)["algo"]["schedule_steps"]) == ([20, 20], 40)
    assert config(1) == config(0) | {"seed": 1}
    assert result("sweep/1")["fingerprint"] == result(alone)["fingerprint"]


@pytest.mark.slow
def test_a_job_that_had_not_started_is_extended_as_the_others_are(cli):
    setting = [*TASKS, "buffer.capacity=auto", "imports=[saboteur]", "checkpoint.every=10"]
    assert run_process(*GRID, *setting, "seed=0,1", SABOTAGE="SIGKILL step 15") == -9
    assert run_process("resume", "sweep", "steps=2e5", SABOTAGE="SIGKILL step 15") == -9
    assert run_process("resume", "sweep", "steps=100") == 0
    assert (config(1)["steps"], config(1)["tasks"]["steps"]) == (100, [20, 20])
    assert config(1) == config(0) | {"seed": 1}


@pytest.mark.slow
def test_a_later_resume_of_one_job_stands_and_a_refused_one_leaves_no_trace(cli):
    assert cli(*GRID, *WALK, "seed=0,1").status == 0
    assert cli("resume", "sweep", "steps=72", "eval.episodes=2").status == 0
    assert cli("resume", "sweep/0", "steps=96", "eval.episodes=3").status == 0
    before = contents("sweep")
    assert cli("resume", "sweep").status == 0
    assert cli("resume", "sweep", "steps=60", "--add", "seed=2").status == 2
    assert cli("resume", "sweep", "eval.episodes=-1").status == 2
    assert contents("sweep") == before


@pytest.mark.slow
def test_an_added_job_ignores_a_variable_that_has_changed_or_is_refused(cli, monkeypatch):
    monkeypatch.setenv("RATE", "0.01")
    rate = "algo.lr='${oc.decode:${oc.env:RATE}}'"
    clip = "algo.clip='${oc.decode:${oc.env:RATE}${algo.epochs}}'"
    assert cli(*GRID, *WALK, rate, clip, "seed=0").status == 0
    monkeypatch.setenv("RATE", "0.5")
    assert cli("resume", "sweep", "--add", "seed=1").status == 0
    assert config(1) == config(0) | {"seed": 1}
    assert "has algo.clip=0.012, but" in cli("resume", "sweep", "--add", "algo.epochs=3").err
    assert cli("resume", "sweep", "--add", "algo.lr=0.5").status == 0
    assert (config(2)["algo"]["lr"], config(2)["algo"]["clip"]) == (0.5, 0.012)


@pytest.mark.slow
def test_an_added_job_starts_from_the_policy_that_the_others_did(cli):
    source = train(*WALK, folder="source")
    alone = train(*WALK, "init_from=source", "seed=1")
    assert cli(*GRID, *WALK, "init_from=source", "seed=0").status == 0
    assert cli("resume", source, "steps=96", "checkpoint.keep=1").status == 0
    shutil.rmtree("sweep/.init_from")  # an earlier release kept none, so a job's copy serves
    assert cli("resume", "sweep", "--add", "seed=1").status == 0
    assert_same_run("sweep/1", alone)
    for folder in (source, "sweep/0", "sweep/1"):
        shutil.rmtree(folder)
    assert cli("resume", "sweep").status == 0
    assert_same_run("sweep/1", alone)


@pytest.mark.slow
def test_a_dataset_may_move_but_not_change(cli):
    first, other = (
        minari.load_dataset(record("CartPole-v1", count, 5)).storage.data_path.parent
        for count in (2, 3)
    )
    shutil.copytree(first, "data")
    assert cli(*GRID, *offline("data"), "steps=4", "seed=0").status == 0
    Path("data").rename("moved")
    shutil.copytree(other, "data")
    before = contents("sweep")
    done = cli("resume", "sweep", "--add", "seed=1")
    assert (done.status, "has other content" in done.err, contents("sweep")) == (2, True, before)
    shutil.rmtree("data")
    assert cli("resume", "sweep", "dataset.id=moved", "--add", "seed=1").status == 0
    assert cli("resume", "sweep", "--add", "seed=2").status == 0
    assert_same_run("sweep/2", train(*offline("moved"), "steps=4", "seed=2"))


@pytest.mark.slow
def test_deleted_jobs_run_again_in_their_own_folders(cli):
    assert cli(*GRID, *WALK, "algo.lr=0.01,0.02", "seed=0").status == 0
    assert cli("resume", "sweep", "steps=72", "--add", "seed=1").status == 0
    before = {job: (config(job), result(f"sweep/{job}")["fingerprint"]) for job in (1, 2)}
    for job in before:
        shutil.rmtree(f"sweep/{job}")
    assert [state for state, _ in states(cli)] == ["finished", "waiting", "waiting", "finished"]
    assert cli("resume", "sweep").status == 0
    assert {job: (config(job), result(f"sweep/{job}")["fingerprint"]) for job in before} == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["grid", "study"])
def test_on_a_full_disk_a_sweep_says_so_once_and_resumes_or_is_gone(kind):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    study = ["hydra/sweeper=optuna", "hydra.sweeper={n_trials:1,seeds:1,final_seeds:1}"]
    sweep = [*GRID[:-1], *WALK, "algo.lr=0.01,0.02", *(study if kind == "study" else [])]
    sizes = "4,12,20,60,120" if kind == "grid" else "8,100,128,160,200"
    subprocess.run([*private, sys.executable, "-m", "small_disk", sizes, *sweep], check=True)
    outcomes = json.loads(Path("outcomes.json").read_text())
    assert {each["resumed"] for each in outcomes} == {None, 0}, outcomes
    for each in outcomes:
        assert (each["status"], each["err"].lower().count("no space left")) == (1, 1), each
        assert "Traceback" not in each["err"]
