"""Seeing a sweep, adding to it, naming its settings, and freezing its code."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
import yaml

from rlx.util import cgroups

from helpers import (
    ALGOS,
    SMALL,
    assert_same_run,
    contents,
    result,
    run_process,
    start_process,
    toy,
    train,
    wait_for,
)

WALK = [*ALGOS["ppo"], *toy("Walk"), "steps=48"]
SWEEP = ["-m", *SMALL, *WALK, "hydra.sweep.dir=sweep"]
PAYING = """
from pathlib import Path
from research_envs import Dial
data = Path(__file__).with_name("x")
def make(): return Dial(level=LEVEL * float(data.read_text()))
"""


def jobs(cli, folder="sweep"):
    return json.loads(cli("status", folder, "--json").out)["jobs"]


@pytest.mark.slow
def test_status_tells_running_from_killed_on_this_host_and_on_another(cli):
    process = start_process(*SWEEP, "steps=48,1e9,96")
    wait_for(lambda: Path("sweep/1/metrics.jsonl").exists())
    assert [job["status"] for job in jobs(cli)] == ["finished", "running", "waiting"]
    os.kill(process.pid, signal.SIGKILL)
    process.join()
    first, second, third = jobs(cli)
    assert (first["step"], first["score"]) == (48, result("sweep/0")["eval"]["return_mean"])
    assert (second["status"], third["steps"], third["overrides"][-1]) == ("killed", 96, "steps=96")

    beat = Path("sweep/1/progress.json")
    elsewhere = {"host": "another node", "step": 400, "steps": 1000, "rate": 10}
    beat.write_text(json.dumps(json.loads(beat.read_text()) | elsewhere))
    assert cli("status", "sweep").out.splitlines()[2].split()[2:] == [
        "running",
        "400/1,000",
        "0:01:00",
    ]
    os.utime(beat, (time.time() - 61,) * 2)
    assert jobs(cli)[1]["status"] == "killed"


@pytest.mark.slow
def test_status_needs_no_yaml_but_sees_when_it_is_damaged(cli, monkeypatch):
    assert cli(*SWEEP, "seed=3").status == 0
    with monkeypatch.context() as patch:
        patch.delattr(yaml, "CSafeLoader")
        (shown,) = jobs(cli)
    assert (shown["status"], shown["overrides"][-1]) == ("finished", "seed=3")
    Path("sweep/0/job.json").write_text("{")
    assert jobs(cli) == [shown]
    job = Path("sweep/0/job.yaml")
    job.write_text(f"deep: {'[' * 50}{']' * 50}\n{job.read_text()}")
    assert "nests deeper" in jobs(cli)[0]["error"]


@pytest.mark.slow
def test_added_values_run_the_missing_cells_of_the_full_grid(cli):
    assert cli(*SWEEP, "seed=0,1").status == 0
    before = contents("sweep/0") | contents("sweep/1")
    for _ in range(2):
        # The default rate, 3e-4, is on the grid already.
        assert cli("resume", "sweep", "--add", "seed=1,5", "algo.lr=1e-2,0.0003").status == 0
        assert [job["overrides"][len(SWEEP) - 2 :] for job in jobs(cli)][2:] == [
            ["seed=0", "algo.lr=0.01"],
            ["seed=1", "algo.lr=0.01"],
            ["seed=5"],
            ["seed=5", "algo.lr=0.01"],
        ]
    assert contents("sweep/0") | contents("sweep/1") == before
    assert_same_run("sweep/5", train(*WALK, "seed=5", "algo.lr=1e-2"))

    before = contents("sweep")
    assert "Did you mean algo.lr?" in cli("resume", "sweep", "--add", "algo.lrr=1").err
    assert contents("sweep") == before
    assert cli("resume", "sweep", "steps=72").status == 0
    assert cli("resume", "sweep", "--add", "seed=6").status == 0
    assert {job["step"] for job in jobs(cli)} == {72}


def test_an_added_length_is_not_that_of_an_earlier_extension(cli):
    assert cli(*SWEEP, "++hydra.job.env_set.ANY=1").status == 0
    assert cli("resume", "sweep", "steps=72").status == 0
    assert cli("resume", "sweep", "--add", "steps=96").status == 0
    assert [job["step"] for job in jobs(cli)] == [72, 96]


def test_a_key_that_is_added_twice_gets_both_values(cli):
    assert cli(*SWEEP, "seed=0").status == 0
    assert cli("resume", "sweep", "--add", "seed=1", "--add", "seed=2").status == 0
    assert [job["overrides"][-1] for job in jobs(cli)] == ["seed=0", "seed=1", "seed=2"]


@pytest.mark.slow
def test_a_key_applies_to_the_jobs_whose_option_has_it(cli):
    both = ["-m", *SMALL, "steps=5", "hydra.sweep.dir=sweep", "algo=ppo,dqn"]
    assert cli(*both, "algo.clipp=0.1,0.3").status == 2
    assert (
        "algo.clip applies only to the jobs whose option has it: 3 jobs"
        in cli(*both, "algo.clip=0.1,0.3").err
    )
    assert cli("resume", "sweep", "--add", "algo.clip=0.5", "algo.double=false").status == 0
    assert [[o for o in job["overrides"] if o.startswith("algo")] for job in jobs(cli)] == [
        ["algo=ppo", "algo.clip=0.1"],
        ["algo=ppo", "algo.clip=0.3"],
        ["algo=dqn"],
        ["algo=ppo", "algo.clip=0.5"],
        ["algo=dqn", "algo.double=False"],
    ]


@pytest.mark.slow
def test_a_label_names_a_setting_and_changes_no_run(cli):
    text = "=$1 & <b>"
    assert cli(*SWEEP, f"label='{text}',other", "seed=0,1").status == 0
    assert result("sweep/0")["fingerprint"] == result(train(*WALK))["fingerprint"]
    rows = json.loads(cli("report", "sweep", "--json", "--out", "out").out)["rows"]
    assert {row["group"]: row["seeds"] for row in rows} == {text: 2, "other": 2}
    escaped = {
        "table.tex": r"=\$1 \& \textless{}b",
        "table.csv": f"'{text}",
        "report.html": "&lt;b&gt;",
    }
    for name, wanted in escaped.items():
        assert wanted in Path("out", name).read_text()
    train(*WALK, "label=other", "algo.lr=0.1", folder="sweep/more")
    text = cli("report", "sweep").out
    assert "other (algo.lr=0.1)" in text
    assert "other (algo.lr=0.1)" not in text.partition("Also has")[2]


def test_the_other_modes_folder_key_is_said_to_have_no_effect(cli):
    assert "A sweep's folder is hydra.sweep.dir" in cli(*SWEEP, "hydra.run.dir=run").err
    assert "A sweep needs -m" in cli(*WALK, "hydra.sweep.dir=other").err


@pytest.mark.slow
def test_every_job_runs_the_snapshot_unless_told_otherwise(cli, monkeypatch, tmp_path):
    def edit(level):
        Path("paying.py").write_text(PAYING.replace("LEVEL", str(level)))
        Path("experiments/mine.yaml").write_text(f"eval: {{max_steps: {level + 1}}}")

    def score(job):
        return result(f"sweep/{job}")["eval"]["return_mean"]

    Path("experiments").mkdir()
    Path("x").write_text("1")
    Path("names.py").write_text("import gymnasium; gymnasium.register('Paying-v0', 'paying:make')")
    edit(1)
    own = [key for key in SWEEP if not key.startswith(("eval.max_steps", "env.id"))]
    assert run_process(*own, "+experiment=mine", "env.id=names:Paying-v0", "env.vector=async") == 0
    edit(3)
    assert run_process("resume", "sweep", "--latest-code", "--add", "sede=1") == 2
    assert run_process("resume", "sweep", "--add", "seed=1") == 0
    assert run_process("resume", "sweep/0", "steps=72") == 0
    assert run_process("resume", "sweep", "hydra/launcher=joblib", "--add", "seed=2") == 0
    assert run_process("resume", "sweep", "--latest-code", "--add", "seed=3") == 0
    assert [score(job) for job in range(4)] == [2, 2, 2, 12]
    assert all(result(f"sweep/{job}")["exact"] for job in range(4))
    assert (
        f"later code than their sweep began with: {tmp_path}/sweep/3." in cli("report", "sweep").err
    )

    shutil.copytree("sweep/3", "elsewhere/run")
    Path("paying.py").unlink()
    monkeypatch.chdir("elsewhere")
    stranger = {"RLX_CACHE_DIR": str(tmp_path / "another cache")}
    for command in (["eval"], ["export", "--out", "policy.onnx"], ["resume", "steps=72"]):
        assert run_process(command[0], "run", *command[1:], **stranger) == 2
        assert run_process(command[0], "run", *command[1:], "--trust", **stranger) == 0
    assert (result("run")["exact"], result("run")["eval"]["return_mean"]) == (True, 12)


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("4:memory:/job_7", "memory/job_7/memory.limit_in_bytes"),
    ],
)
def test_the_memory_check_reads_the_jobs_own_limit(membership, file, cli, monkeypatch, tmp_path):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("20000000\n")
    Path("membership").write_text(f"{membership}\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    assert "20 MB is free" in cli("check", *SMALL, "algo=dqn", "buffer.capacity=1e6").err.replace(
        ".0", ""
    )


@pytest.mark.slow
def test_an_override_applies_when_the_only_job_left_is_a_deleted_one(cli):
    assert cli(*SWEEP, "seed=0").status == 0
    shutil.rmtree("sweep/0")
    assert cli("resume", "sweep", "steps=72").status == 0
    assert result("sweep/0")["steps"] == 72
