import json
import shutil
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
import yaml

from rlx.sweep.tuning.study import Study

from helpers import (
    ALGOS,
    REPOSITORY,
    SMALL,
    assert_same_run,
    offline,
    record,
    result,
    run_process,
    toy,
    train,
)

WALK = [*SMALL, *ALGOS["ppo"], *toy("Walk"), "steps=48"]
LR = "algo.lr=tag(log,interval(1e-4,1e-1))"
LEVELS = [*WALK, "env.id=research_envs:Dial-v0", "env.kwargs.level=interval(0.0,1.0)"]


def tuning(folder="study", **keys):
    keys = {"n_trials": 3, "seeds": 2, "final_seeds": 1} | keys
    sweeper = [f"hydra.sweeper.{key}={value}" for key, value in keys.items()]
    return ["hydra/sweeper=optuna", f"hydra.sweep.dir={folder}", *sweeper]


def trials(folder="study"):
    study = optuna.load_study(study_name="rlx", storage=f"sqlite:///{folder}/study.db")
    return [(trial.params, trial.state.name, trial.value) for trial in study.trials]


def score(folder):
    return result(folder)["eval"]["return_mean"]


@pytest.mark.slow
def test_the_winner_is_scored_on_unused_seeds_and_written_as_an_experiment(cli):
    Path("experiments").mkdir()
    space = {"algo.epochs": "range(1,4)", "network.hidden": "choice([8],[4,4])"}
    Path("experiments/mine.yaml").write_text(
        yaml.safe_dump({"hydra": {"sweeper": {"params": space}}, "seed": 10})
    )
    fixed = [key for key in WALK if not key.startswith(tuple(space))]
    done = cli("-m", "+experiment=mine", *fixed, LR, "normalization=none,running", *tuning())
    assert done.status == 0, done.err

    found = trials()
    assert [set(params) for params, *_ in found] == [{*space, "algo.lr", "normalization"}] * 3
    for number, (params, _, value) in enumerate(found):
        folders = [f"study/trial_{number}/seed_{seed}" for seed in (10, 11)]
        assert value == pytest.approx(sum(map(score, folders)) / 2)
        config = yaml.safe_load(Path(folders[0], "config.yaml").read_text())
        assert config["algo"]["lr"] == params["algo.lr"]
    best = json.loads(Path("study/best.json").read_text())
    assert best["trial_score"] == found[best["trial"]][2] == max(value for *_, value in found)
    confirmed = f"study/winner_trial_{best['trial']}/seed_12"
    assert best["final_score"] == score(confirmed)

    rows = json.loads(cli("report", "study", "--json").out)["rows"]
    assert [row["mean"] for row in rows if "unused" in row["group"]] == [best["final_score"]]

    Path("experiments/mine.yaml").unlink()
    assert cli("-cd", "study", "+experiment=best", "seed=12", "hydra.run.dir=again").status == 0
    assert_same_run("again", confirmed)


@pytest.mark.slow
def test_a_failed_trial_does_not_end_the_study_and_another_metric_can_be_minimized(cli):
    faulty = [*toy("Faulty", at=40), "env.kwargs.fault=raise,none"]
    keys = {"n_trials": 6, "seeds": 1, "metric": "loss/value"}
    assert cli(*WALK, *faulty, LR, *tuning(**keys)).status == 0
    states = {(params["env.kwargs.fault"], state) for params, state, _ in trials()}
    assert states == {("raise", "FAIL"), ("none", "COMPLETE")}
    best = json.loads(Path("study/best.json").read_text())["trial_score"]
    assert best == min(value for *_, value in trials() if value is not None) > 0


@pytest.mark.slow
def test_a_killed_study_goes_on_as_if_it_never_was_and_can_be_extended(cli):
    Path("experiments").mkdir()
    (experiment := Path("experiments/mine.yaml")).write_text("algo: {gamma: 0.9}")
    setting = ["+experiment=mine", *WALK, "imports=[saboteur]", LR]
    keys = {"seeds": 1, "n_jobs": 2}
    assert run_process(*setting, *tuning(**keys), SABOTAGE="SIGKILL step 70") == -9
    assert [state for _, state, _ in trials()] == ["RUNNING"] * 2

    experiment.write_text("algo: {gamma: 0.8}")
    assert "changed since it began, in algo.gamma" in cli("resume", "study", "--latest-code").err
    assert "cannot change steps" in cli("resume", "study", "steps=96").err
    assert cli("resume", "study", "hydra.sweeper.n_trials=4").status == 0
    experiment.write_text("algo: {gamma: 0.9}")
    assert cli(*setting, *tuning("whole", **keys, n_trials=4)).status == 0
    assert trials() == trials("whole")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to tune"),
        (["algo.gamma=interval(0.5,1.5)"], "algo.gamma=1.5"),
        (["algo.lr=tag(log,interval(0,1))"], "cannot be searched"),
        ([LR, "seed=0,1"], "hydra.sweeper.seeds"),
        ([LR, "hydra.sweeper.direction=max"], "'maximize' or 'minimize'"),
        ([LR, "+hydra.sweeper.trials=3"], "Did you mean hydra.sweeper.n_trials?"),
        ([LR, "eval.episodes=0"], "needs eval.episodes"),
        ([LR, "hydra.sweeper.metric=eval/error"], "Add hydra.sweeper.direction=maximize or"),
    ],
)
def test_a_mistake_is_refused_before_the_first_trial(arguments, message, cli):
    done = cli(*WALK, *tuning(), *arguments)
    assert (done.status, message in done.err) == (2, True), done.err
    assert not Path("study").exists()


@pytest.mark.slow
def test_a_metric_that_is_not_logged_ends_the_study_after_one_trial(cli):
    done = cli(*LEVELS, *tuning(metric="loss/valu", seeds=1))
    assert (done.status, "Did you mean loss/value?" in done.err, len(trials())) == (2, True, 1)
    mend = "hydra.sweeper.metric=eval/return_mean", "hydra.sweeper.n_trials=3"
    assert cli("resume", "study", *mend).status == 0
    best, values = json.loads(Path("study/best.json").read_text()), [t[2] for t in trials()]
    assert (best["direction"], best["trial_score"]) == ("maximize", max(values))
    assert min(values) < max(values)


@pytest.mark.slow
def test_on_joblib_a_trial_that_is_killed_each_time_does_not_end_the_study(cli):
    keys = {"n_trials": 3, "n_jobs": 3, "seeds": 1}
    setting = [*WALK, *toy("Faulty", at=40), LR]
    on_joblib = ["env.kwargs.fault=killed,none", "hydra/launcher=joblib"]
    # Not `run_process`: a child of multiprocessing waits for joblib's idle workers as it exits.
    subprocess.run([sys.executable, "-m", "rlx", *setting, *tuning(**keys), *on_joblib], check=True)
    assert cli(*setting, *tuning("plain", **keys), "env.kwargs.fault=raise,none").status == 0
    assert {state for _, state, _ in trials()} == {"FAIL", "COMPLETE"}
    assert [trial[1:] for trial in trials()] == [trial[1:] for trial in trials("plain")]


@pytest.mark.slow
@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_bad_trials_are_pruned_and_a_study_that_was_stopped_ends_the_same(pruner, cli, monkeypatch):
    levels = [
        *WALK,
        "env.id=research_envs:Dial-v0",
        "eval.every=16",
        "env.kwargs.level=interval(0.0,1.0)",
    ]
    keys = {"n_trials": 7, "seeds": 1, "sampler": "random", "pruner": pruner}
    done = cli(*levels, *tuning(**keys))
    assert (done.status, "pruned at evaluation 1" in done.out) == (0, True)
    found = trials()
    pruned = [number for number, (_, state, _) in enumerate(found) if state == "PRUNED"]
    assert pruned
    assert max(found, key=lambda trial: trial[0]["env.kwargs.level"])[1] == "COMPLETE"
    jobs = json.loads(cli("status", "study", "--json").out)["jobs"]
    assert [
        n for n, job in enumerate(jobs) if job["status"] == "pruned" and job["step"] < 48
    ] == pruned
    level = f"env.kwargs.level={found[0][0]['env.kwargs.level']}"
    assert_same_run("study/trial_0/seed_0", train(*levels[:-1], level))

    report, calls = Study._report, iter(range(99))

    def stopping(*arguments):
        if next(calls) == 4:
            raise KeyboardInterrupt
        report(*arguments)

    monkeypatch.setattr(Study, "_report", stopping)
    assert cli(*levels, *tuning("stopped", **keys)).status == 130
    assert cli("resume", "stopped").status == 0
    assert trials("stopped") == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "method", "shown"),
    [(optuna.Trial, "should_prune", "stopped"), (optuna.Study, "tell", "pruned")],
)
def test_a_study_that_dies_while_it_prunes_ends_the_same(owner, method, shown, cli, monkeypatch):
    keys = {"n_trials": 6, "seeds": 1, "sampler": "random", "pruner": "median"}
    assert cli(*LEVELS, "eval.every=24", *tuning(**keys)).status == 0
    number = [state for _, state, _ in trials()].index("PRUNED")
    original = getattr(owner, method)

    def dying(self, *arguments, **options):
        if getattr([*arguments, self][0], "number", None) == number:
            raise KeyboardInterrupt
        return original(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, dying)
        assert cli(*LEVELS, "eval.every=24", *tuning("cut", **keys)).status == 130
    assert json.loads(cli("status", "cut", "--json").out)["jobs"][number]["status"] == shown
    assert cli("resume", "cut").status == 0
    assert trials("cut") == trials()
    assert result(f"cut/trial_{number}/seed_0") == result(f"study/trial_{number}/seed_0")


@pytest.mark.slow
def test_later_trials_and_deleted_ones_get_the_first_ones_settings(cli, monkeypatch):
    monkeypatch.setenv("LENGTH", "3")
    length = "env.kwargs.length='${oc.decode:${oc.env:LENGTH}}'"
    assert cli(*LEVELS, length, *tuning(n_trials=2, seeds=1)).status == 0
    before = result("study/trial_0/seed_0")
    shutil.rmtree("study/trial_0")
    monkeypatch.setenv("LENGTH", "7")
    assert cli("resume", "study", "hydra.sweeper.n_trials=3").status == 0
    assert result("study/trial_0/seed_0") == before
    assert score("study/trial_2/seed_0") == pytest.approx(3 * trials()[2][0]["env.kwargs.level"])


@pytest.mark.slow
def test_a_study_keeps_a_default_that_has_changed_since(cli):
    assert cli(*LEVELS, *tuning(n_trials=1, seeds=1)).status == 0
    # With no snapshot of it, the file stands for one that an upgrade of rlx has changed.
    shutil.rmtree("study/code")
    Path("conf/algo").mkdir(parents=True)
    shipped = (REPOSITORY / "conf/algo/ppo.yaml").read_text()
    Path("conf/algo/ppo.yaml").write_text(shipped.replace("clip: 0.2", "clip: 0.7"))
    assert cli("resume", "study", "hydra.sweeper.n_trials=2").status == 0
    for file in ("trial_1/seed_0/config.yaml", "experiment/best.yaml"):
        assert yaml.safe_load(Path("study", file).read_text())["algo"]["clip"] == 0.2


def test_a_pruner_needs_evaluations_along_the_way(cli):
    assert "eval.every below" in cli(*WALK, LR, *tuning(pruner="median")).err


@pytest.mark.slow
def test_the_offline_estimate_can_be_the_objective(cli):
    data = [
        *SMALL,
        *offline(record("CartPole-v1", 2, 5)),
        "env=none",
        "steps=2",
        "eval.offline_steps=10",
        LR,
    ]
    study = tuning(metric="eval/value", n_trials=1, seeds=1)
    assert "eval.offline=true" in cli(*data, *study).err
    assert cli(*data, *study, "eval.offline=true").status == 0
    assert trials()[0][2] == result("study/trial_0/seed_0")["offline"]["value"]


def test_a_sweeper_file_that_was_copied_from_a_release_still_names_the_study(cli):
    old = "hydra.sweeper._target_=rlx.sweep.tuning.Study"
    assert "nothing to tune" in cli(*WALK, *tuning(), old).err
