"""What the release beb06af added to the stored formats must keep working.

Everything in `beb06af` was made by that release, and must never be written again:

- `runs`: runs with tasks, priorities, an LSTM, `init_from` and an imported dataset, and a sweep
  whose env exists only in its `snapshot`;
- `continued`: the metrics that the release gave when it extended each run;
- `minari`: a dataset from `rlx import`, and one that `rlx collect` recorded under `set`;
- `project`: what `rlx new` made of its algorithms and continual methods.
"""

import json
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest

from rlx.datasets import read_episodes

from helpers import (
    ALGOS,
    REPOSITORY,
    SMALL,
    metrics,
    offline,
    result,
    run_process,
    toy,
    train,
)

PINNED = REPOSITORY / "tests" / "beb06af"
EXTENDED_TO = {
    "tasks": 120,
    "mixture": 100,
    "priorities": 120,
    "lstm": 128,
    "init_from": 80,
    "imported": 40,
}
SEQUENCE = ["variants.a.id=null", "variants.b.id=null", "tasks=sequence", "tasks.order=[a,b]"]


@pytest.fixture(autouse=True)
def released_datasets(tmp_path, monkeypatch):
    shutil.copytree(PINNED / "minari", tmp_path / "minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def copied(name):
    return Path(shutil.copytree(PINNED / "runs" / name, name))


@pytest.mark.parametrize("name", EXTENDED_TO)
def test_a_run_gives_its_score_again(name, cli):
    run = copied(name)
    scores = json.loads(cli("eval", run, "--json").out)["returns"]
    assert scores == pytest.approx(result(run)["eval"]["returns"], rel=1e-4)
    assert cli("eval", run, "--checkpoint", "best").status == 0
    assert cli("report", run).status == 0


@pytest.mark.parametrize("name", EXTENDED_TO)
def test_a_run_goes_on_as_it_did_under_the_release(name, cli):
    run = copied(name)
    done = cli("resume", run, f"steps={EXTENDED_TO[name]}")
    assert (done.status, "fresh episodes" in done.err) == (0, False), done.err
    Path("expected").mkdir()
    shutil.copy(PINNED / "continued" / f"{name}.jsonl", "expected/metrics.jsonl")
    # Another processor may round differently.
    assert metrics(run) == [pytest.approx(row, rel=1e-3, abs=1e-5) for row in metrics("expected")]


def test_a_sweep_goes_on_and_grows_from_its_snapshot():
    sweep = copied("snapshot")
    # In a process of its own, since its module registers an env.
    assert run_process("resume", sweep, "--trust", "steps=48") == 0
    assert run_process("resume", sweep, "--trust", "--add", "seed=2") == 0
    results = [result(sweep / str(job)) for job in range(3)]
    assert {(each["status"], each["steps"]) for each in results} == {("finished", 48)}
    for job, each in enumerate(results):
        errors = [row["eval/error"] for row in metrics(sweep / str(job)) if "eval/error" in row]
        assert each["best"]["value"] <= min(errors)


@pytest.mark.parametrize(("name", "episodes"), [("imported", 3), ("long", 2)])
def test_a_dataset_reads_as_minari_reads_it(name, episodes):
    ours = list(read_episodes(f"pinned/{name}-v0"))
    assert len(ours) == episodes
    for episode, theirs in zip(ours, minari.load_dataset(f"pinned/{name}-v0"), strict=True):
        assert np.array_equal(episode.observation, theirs.observations[:-1])
        assert np.array_equal(episode.action, theirs.actions)


def test_a_dataset_that_lacks_the_values_of_its_set_is_scored_once_they_are_given(capsys):
    assert result(train(*offline("pinned/long-v0"), "steps=1"))["eval"] is None
    assert "add env.set.l=VALUE" in capsys.readouterr().err
    assert result(train(*offline("pinned/long-v0"), "steps=1", "env.set.l=1.5"))["eval"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "name"),
    [
        *(("algo", name) for name in ("pqn", "crossq", "rebrac", "ppo", "sac")),
        *(("continual", name) for name in ("ewc", "cloning")),
    ],
)
def test_a_copy_trains_as_the_shipped_one_does(group, name):
    shutil.copytree(PINNED / "project", ".", dirs_exist_ok=True)
    if group == "continual":
        setting = [*ALGOS["ppo"], *toy("Walk"), *SEQUENCE, f"continual={name}", "steps=48"]
    elif name in ALGOS:
        setting = [*ALGOS[name], *toy("Walk", continuous=name != "pqn"), "steps=48"]
    else:
        setting = [*offline("pinned/imported-v0"), f"algo={name}", "steps=4"]
    assert run_process(*SMALL, *setting, f"{group}=my_{name}", "hydra.run.dir=copy") == 0
    assert result("copy") == result(train(*setting))
