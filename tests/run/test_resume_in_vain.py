"""A resume that comes to nothing has changed nothing, and none loses the best policy."""

import json
import os
import signal
from pathlib import Path

import pytest

import rlx
from rlx.algorithms.ppo import PPO
from rlx.evaluation.evaluator import Evaluator
from rlx.store import tensor_files

from helpers import ALGOS, assert_same_run, contents, metrics, result, train

KEYS = [*ALGOS["ppo"], "env.id=CartPole-v1", "eval.every=24", "eval.max_steps=200", "algo.lr=0.02"]
KEYS += ["checkpoint.every=48", "checkpoint.keep=9", "algo.schedule_steps=999", "steps=192"]


def files(run):
    return {name: content for name, content in contents(run).items() if "run.log" not in name}


def failing_from(step, owner, name, monkeypatch):
    real = getattr(owner, name)

    def failing(self, given, now, *rest):
        if now >= step:
            raise RuntimeError("planted")
        return real(self, given, now, *rest)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("arguments", "step", "failing"),
    [
        (["--checkpoint", 48], 96, (PPO, "update")),
        (["--checkpoint", 48, "steps=48"], 48, (Evaluator, "score")),
        (["eval.episodes=3", "checkpoint.keep=1"], 192, (Evaluator, "score")),
        (["steps=300", "checkpoint.best_is=lowest", "checkpoint.every=999"], 288, (PPO, "update")),
    ],
)
def test_a_failed_resume_leaves_every_file_as_it_was(arguments, step, failing, cli, monkeypatch):
    before = files(run := train(*KEYS))
    with monkeypatch.context() as patch:
        failing_from(step, *failing, patch)
        assert cli("resume", run, *arguments).status == 1
    assert files(run) == before
    assert json.loads(cli("eval", run, "--json").out) == result(run)["eval"]


def test_a_checkpoint_that_cannot_be_written_sets_nothing_aside(cli, monkeypatch):
    before, save = files(run := train(*KEYS)), tensor_files.save

    def full_disk(path, state):
        if path.name.startswith("step_"):
            raise OSError(28, "No space left on device")
        save(path, state)

    monkeypatch.setattr(tensor_files, "save", full_disk)
    assert cli("resume", run, "--checkpoint", 48).status == 1
    after = files(run)
    assert {name: after.get(name) for name in before} == before


def test_a_kill_after_going_back_loses_no_rows(cli, monkeypatch):
    straight, run = train(*KEYS), train(*KEYS)
    if not (child := os.fork()):
        monkeypatch.setattr(PPO, "update", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        cli("resume", run, "--checkpoint", 48)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert cli("resume", run).status == 0
    assert_same_run(run, straight)


def test_another_metric_does_not_cost_the_best_policy(cli):
    run = train(*KEYS)
    best, content = result(run)["best"], Path(run, "checkpoints", "best.pt").read_bytes()
    assert best["step"] < 192
    assert (
        cli(
            "resume", run, "checkpoint.best_by=eval/length_mean", "checkpoint.best_is=highest"
        ).status
        == 0
    )
    assert (result(run)["best"], Path(run, "checkpoints", "best.pt").read_bytes()) == (
        best,
        content,
    )

    # Its own value of the new metric is the one to beat. Once beaten, it stays under its step.
    chosen = tensor_files.fingerprint(rlx.load_policy(run, "best").module.state_dict())
    assert (
        cli("resume", run, "steps=288", "checkpoint.best_is=lowest", "checkpoint.keep=1").status
        == 0
    )
    later = [row.get("eval/length_mean", 999) for row in metrics(run) if row["step"] > 192]
    assert result(run)["best"]["value"] == min(later) < best["return_mean"]
    assert (
        tensor_files.fingerprint(rlx.load_policy(run, best["step"]).module.state_dict()) == chosen
    )
