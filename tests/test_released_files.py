"""What users stored or wrote with a release must keep working.

Everything in `format_1` was made by the release a6c5411, and must never be written again:

- `0`, `1` and `sweep.json`: a sweep whose second job has not started;
- `runs`: single runs, and a finished `grid` and `study`;
- `continued`: the metrics that the release gave when it extended each run;
- `minari`: datasets from `rlx collect`;
- `project`: what `rlx new` made of every algorithm.
"""

import json
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest

import rlx
from rlx.datasets import read_episodes

from helpers import (
    ALGOS,
    REPOSITORY,
    SMALL,
    contents,
    metrics,
    offline,
    result,
    run_process,
    toy,
    train,
)

FORMAT_1 = REPOSITORY / "tests" / "format_1"
EXTENDED_TO = {"ppo": 160, "dqn": 160, "atari": 160, "bc": 40}
ALGORITHMS = ["ppo", "dqn", "sac", "td3", "bc", "iql", "td3_bc", "cql"]


@pytest.fixture(autouse=True)
def released_datasets(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "minari", tmp_path / "minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def copied(name):
    return Path(shutil.copytree(FORMAT_1 / "runs" / name, name))


@pytest.mark.parametrize("name", EXTENDED_TO)
def test_a_run_gives_its_score_again(name, cli):
    run = copied(name)
    assert json.loads(cli("eval", run, "--json").out) == result(run)["eval"]
    assert cli("eval", run, "--checkpoint", "best").status == 0
    assert f"{result(run)['eval']['return_mean']:.3g}" in cli("report", run).out


@pytest.mark.parametrize("name", EXTENDED_TO)
def test_a_run_goes_on_as_it_did_under_the_release(name, cli):
    run = copied(name)
    done = cli("resume", run, f"steps={EXTENDED_TO[name]}")
    assert (done.status, "fresh episodes" in done.err) == (0, False), done.err
    Path("expected").mkdir()
    shutil.copy(FORMAT_1 / "continued" / f"{name}.jsonl", "expected/metrics.jsonl")
    if name == "bc":  # its slices favoured some steps, so it now draws other ones
        assert [row.keys() for row in metrics(run)] == [row.keys() for row in metrics("expected")]
        assert metrics(run)[0] == pytest.approx(metrics("expected")[0], rel=0.15)
        return
    # Another processor may round differently.
    assert metrics(run) == [pytest.approx(row, rel=1e-3, abs=1e-5) for row in metrics("expected")]


def test_a_sweep_that_was_cut_short_is_finished(cli):
    shutil.copytree(FORMAT_1, "sweep", ignore=shutil.ignore_patterns("runs", "project", "minari"))
    run = Path("sweep", "0")
    for checkpoint in ("last", "best"):
        policy = rlx.load_policy(run, checkpoint)
        assert policy(np.array([1, 0, 0], np.float32)) in rlx.load_env(run).action_space
    assert f"{result(run)['eval']['return_mean']:.2f}" in cli("eval", run).out
    assert "In no average" in cli("report", "sweep").out

    done = cli("resume", "sweep", "steps=60")
    assert (done.status, "Resuming at step 40" in done.err) == (0, True), done.err
    assert [result(f"sweep/{job}")["steps"] for job in (0, 1)] == [60, 60]


def test_a_finished_grid_is_reported_and_extended(cli):
    rows = json.loads(cli("report", copied("grid"), "--json").out)["rows"]
    assert {row["group"] for row in rows} == {"algo.lr=0.001", "algo.lr=0.01"}
    assert cli("resume", "grid", "steps=50").status == 0
    assert [result(f"grid/{job}")["steps"] for job in (0, 1)] == [50, 50]


@pytest.mark.slow
def test_a_study_gets_more_trials_and_is_reported_with_its_old_ones(cli):
    before = metrics(copied("study") / "trial_1/seed_0")
    done = cli("resume", "study", "hydra.sweeper.n_trials=3", "--trust")
    assert done.status == 0, done.err
    assert result("study/trial_2/seed_0")["status"] == "finished"
    assert metrics("study/trial_1/seed_0") == before
    groups = [row["group"] for row in json.loads(cli("report", "study", "--json").out)["rows"]]
    assert len(groups) >= 4
    assert all(key.startswith(("algo.lr=", "study.")) for g in groups for key in g.split())
    assert cli("check", "--config-dir", "study", "+experiment=best").status == 0


@pytest.mark.parametrize(("name", "episodes"), [("cartpole", 4), ("pendulum", 2)])
def test_a_dataset_reads_as_minari_reads_it(name, episodes):
    ours = list(read_episodes(f"pinned/{name}-v0"))
    assert len(ours) == episodes
    for episode, theirs in zip(ours, minari.load_dataset(f"pinned/{name}-v0"), strict=True):
        assert np.array_equal(episode.observation, theirs.observations[:-1])
        assert np.array_equal(episode.action, theirs.actions)


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.slow
def test_a_copied_algorithm_trains_as_the_shipped_one_does(name):
    shutil.copytree(FORMAT_1 / "project", ".", dirs_exist_ok=True)
    if name in ALGOS:
        setting = [*ALGOS[name], *toy("Walk", continuous=name != "dqn"), "steps=48"]
    else:
        setting = [*offline("pinned/pendulum-v0"), f"algo={name}", "steps=4"]
    # In a process of its own, since other tests make modules of the same names.
    assert run_process(*SMALL, *setting, f"algo=my_{name}", "hydra.run.dir=copy") == 0
    assert result("copy") == result(train(*setting))


def test_a_grid_grows(cli):
    before = contents(copied("grid") / "0")
    old = json.loads(cli("status", "grid", "--json").out)["jobs"]
    assert cli("resume", "grid", "--trust", "--add", "seed=7").status == 0
    new = json.loads(cli("status", "grid", "--json").out)["jobs"][len(old) :]
    assert {(job["status"], "seed=7" in job["overrides"]) for job in new} == {("finished", True)}
    assert contents("grid/0") == before
    rows = json.loads(cli("report", "grid", "--json").out)["rows"]
    assert len(rows) == len(new)  # each new job is in the group of the old ones with its setting
