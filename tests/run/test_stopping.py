import json
import shutil
from pathlib import Path

import pytest

from helpers import ALGOS, SMALL, assert_same_run, metrics, offline, record, result, toy, train

OWN = "imports=[own_addons]"
COUNTER = [*ALGOS["ppo"], *toy("Counter"), "steps=96", "eval.every=24", OWN]  # every score is 3


@pytest.fixture(scope="module")
def logging():
    """Logs a value of `values` every 100 updates."""
    dataset = offline(record("CartPole-v1", 2, 9))
    return [*dataset, OWN, "addons=[logs]", "stop.metric=train/mine", "steps=600", "batch.size=2"]


def scores(run):
    return [row["step"] for row in metrics(run) if "eval/return_mean" in row]


@pytest.mark.parametrize(
    ("rule", "steps", "reason"),
    [
        ("stop.above=3", 24, "stop.above=3: eval/return_mean was 3"),
        ("stop.above=3.1", 96, None),
        ("stop.below=3", 24, "stop.below=3: eval/return_mean was 3"),
        ("stop.patience=2", 72, "stop.patience=2: eval/return_mean did not beat 3"),
        ("addons=[enough]", 48, "enough at 48"),
    ],
)
def test_a_run_stops_as_finished_with_the_policy_of_that_step(rule, steps, reason):
    found = result(run := train(*COUNTER, rule))
    assert (found["status"], found["steps"], found["stopped_by"]) == ("finished", steps, reason)
    assert scores(run) == list(range(24, steps + 1, 24))
    shorter = result(train(*COUNTER, f"steps={steps}"))
    assert found | {"stopped_by": None} == shorter


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        ("stop.above=4", 200),
        ("stop.below=0", 400),
        ("stop.patience=2 stop.best_is=highest", 400),
        ("stop.patience=2 stop.best_is=lowest", 300),
    ],
)
def test_any_logged_metric_can_stop_a_run(rule, steps, logging):
    run = train(*logging, "addons.logs.values=[1.0,5.0,3.0,0.0,9.0]", *rule.split())
    assert result(run)["steps"] == steps


@pytest.mark.parametrize("rule", ["stop.patience=2", "addons=[enough]"])
def test_a_resume_stops_where_the_run_did(rule, cli):
    run = train(*COUNTER, rule, "checkpoint.every=30", "checkpoint.keep=9")
    for step in (30, result(run)["steps"]):
        shutil.copytree(run, copy := f"from{step}")
        assert cli("resume", copy, "--checkpoint", step).status == 0
        assert_same_run(copy, run)
    assert "Stopped by" in cli("resume", copy, "steps=200").out
    assert_same_run(copy, run)
    assert cli("reproduce", run).status == 0


def test_a_resume_without_the_rule_goes_on_as_if_it_had_never_stopped(cli):
    run = train(*COUNTER, "stop.above=3")
    assert cli("resume", run, "stop.above=null").status == 0
    assert_same_run(run, train(*COUNTER))


def test_a_rule_that_came_with_a_resume_is_reproduced(cli):
    run = train(*COUNTER, "steps=50")
    assert cli("resume", run, "steps=96", "stop.above=1").status == 0
    assert (result(run)["steps"], cli("reproduce", run).status) == (50, 0)


@pytest.mark.slow
def test_minutes_count_over_resumes_and_the_run_can_be_repeated(cli):
    run = train(*COUNTER, "steps=1e9", "eval.every=null", "stop.minutes=0.005")
    first = result(run)
    assert (first["status"], first["stopped_by"]) == ("finished", "stop.minutes=0.005")
    assert cli("reproduce", run).status == 0
    cli("resume", run, "stop.minutes=0.004")
    assert result(run) == first | {"stopped_by": "stop.minutes=0.004"}
    cli("resume", run, "stop.minutes=10", f"steps={first['steps'] + 5}")
    assert (result(run)["steps"], result(run)["stopped_by"]) == (first["steps"] + 5, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stop.above=3", "Add eval.every=STEPS"),
        ("stop.abvoe=3", "Did you mean stop.above?"),
        (
            "stop.above=3 eval.every=9 stop.metric=eval/retrun_mean",
            "Did you mean eval/return_mean?",
        ),
        ("stop.above=3 eval.every=9 eval.episodes=0", "is not evaluated in this run"),
        ("stop.patience=3 stop.metric=train/entropy", "Add stop.best_is=highest"),
        ("stop.above=1 stop.below=2 eval.every=9", "more than stop.below"),
        ("stop.minutes=0", "greater than 0"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(arguments, message, cli):
    done = cli(*SMALL, *arguments.split(), "hydra.run.dir=run")
    assert (done.status, message in done.err, Path("run").exists()) == (2, True, False), done.err


def test_a_metric_that_was_never_logged_is_named(cli):
    done = cli(*SMALL, *COUNTER, "stop.metric=train/retrun", "stop.above=1")
    assert "has not been logged so far. Did you mean train/return?" in done.err
    assert "train/retrun was never logged. Did you mean train/return?" in done.err


@pytest.mark.slow
def test_a_sweep_counts_stopped_runs_and_can_take_them_further(cli):
    sweep = "-m", *SMALL, *COUNTER, "stop.patience=1,9", "hydra.sweep.dir=sweep"
    assert cli(*sweep).status == 0
    done = cli("report", "sweep", "--group-by", "algo", "--json", "--out", "report")
    (row,) = json.loads(done.out)["rows"]
    assert (row["seeds"], row["stopped"], "1 of 2 runs stopped early" in done.err) == (2, 1, True)
    assert "holds its last value" in Path("report/report.html").read_text()
    last = Path("report/curves.csv").read_text().splitlines()[-1]
    assert last.split(",")[3:5] == ["96.0", "3.0"]

    assert cli("resume", "sweep", "steps=120").status == 0
    assert [result(f"sweep/{job}")["steps"] for job in (0, 1)] == [48, 120]
    assert cli("resume", "sweep", "stop.patience=null").status == 0
    assert_same_run("sweep/0", "sweep/1")


def test_a_sequence_that_stops_midway_has_no_forgetting_and_is_reported(cli):
    tasks = "variants={a:{},b:{},c:{},d:{}}", "tasks=sequence", "tasks.order=[a,b,c,d]"
    run = train(*COUNTER, *tasks, "eval.every=null", "addons=[enough]", "addons.enough.after=3")
    found = result(run)["tasks"]
    assert (found["steps"][-1], found["forgetting"]) == (48, None)
    assert cli("report", run).status == 0


@pytest.mark.slow
def test_a_pruner_takes_trials_whose_seeds_stop_at_different_steps(cli):
    setting = *SMALL, *ALGOS["ppo"], *toy("Walk"), "steps=120", "eval.every=24", "stop.patience=1"
    keys = "n_trials=2", "seeds=3", "final_seeds=1", "pruner=median"
    study = (
        "hydra/sweeper=optuna",
        *(f"hydra.sweeper.{key}" for key in keys),
        "hydra.sweep.dir=study",
    )
    space = "addons=[rnd]", "addons.rnd.weight=interval(0.0,1.0)", "algo.lr=0.03"
    done = cli(*setting, *study, *space)
    assert done.status == 0, done.err
    assert len({result(job)["steps"] for job in Path("study").glob("trial_*/seed_*")}) > 1
    assert cli("check", "--config-dir", "study", "+experiment=best").out.count("loss/rnd") == 1
