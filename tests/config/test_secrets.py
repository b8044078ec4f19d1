"""Text from the environment is in nothing that rlx writes or sends."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import rlx

from helpers import ALGOS, SMALL, assert_same_run, contents, offline, paired, result, train

SECRET = "sk-81f2c07be5"
KEYS = [*ALGOS["ppo"], *paired("Lever"), "eval.info_keys=[key_length]", "steps=24"]
GIVEN = "env.kwargs.api_key=${oc.env:LEVER}"


@pytest.fixture(autouse=True)
def variable(monkeypatch, tmp_path):
    monkeypatch.setenv("LEVER", SECRET)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def leaks():
    everything = contents(".") | contents(os.environ["RLX_CACHE_DIR"])
    return [name for name, content in everything.items() if SECRET.encode() in content]


def key_length(run):
    return result(run)["eval"]["info"]["key_length"]


@pytest.mark.slow
def test_no_file_holds_it_and_the_env_gets_it(cli):
    sweep = ["-m", *SMALL, *KEYS, GIVEN, "logger=wandb", "seed=0,1", "hydra.sweep.dir=sweep"]
    assert cli(*sweep).status == 0
    assert cli("resume", "sweep", "steps=48").status == 0
    assert cli("report", "sweep").status == 0
    assert cli("collect", "sweep/0", "--id", "lever/secret-v0", "--episodes", 2).status == 0
    clone = train(*offline("lever/secret-v0"), "imports=[paired_envs]", GIVEN, KEYS[-2], "steps=1")
    assert key_length("sweep/1") == key_length(clone) == len(SECRET)
    assert list(Path("sweep").rglob("*.wandb"))
    assert leaks() == []


@pytest.mark.parametrize(
    ("keys", "length"),
    [
        (["env.kwargs.api_key='Bearer ${oc.env:LEVER}'"], 7 + len(SECRET)),
        (["env.set.api_key=${oc.env:LEVER,none}"], len(SECRET)),
        (["env.set.api_key=${oc.env:ABSENT,none}"], 4),
        (["env.kwargs={api_key:[a,'${oc.env:LEVER}']}"], 2),
        (["variants.v.kwargs.api_key=${oc.env:LEVER}", "env.kwargs=${variants.v.kwargs}"], 13),
    ],
)
def test_however_it_is_written(keys, length):
    assert key_length(train(*KEYS, *keys)) == length
    assert leaks() == []


@pytest.mark.slow
def test_a_resume_reads_the_variable_again(cli, monkeypatch):
    straight = train(*KEYS, GIVEN, "steps=48")
    run = train(*KEYS, GIVEN, "algo.schedule_steps=48")
    assert cli("resume", run, "steps=48").status == 0
    assert_same_run(run, straight)
    monkeypatch.setenv("LEVER", "short")
    assert cli("resume", run, "steps=72").status == 0
    assert (key_length(run), result(run)["exact"]) == (5, False)
    assert (
        len(json.loads(cli("report", run, train(*KEYS, GIVEN, "steps=72"), "--json").out)["rows"])
        == 2
    )
    monkeypatch.delenv("LEVER")
    done = cli("resume", run, "steps=96")
    assert (done.status, "LEVER is not set" in done.err) == (2, True)
    assert rlx.load_policy(run)


def test_an_error_that_quotes_it_does_not(cli):
    done = cli(*SMALL, *KEYS, GIVEN, "env.kwargs.fails=true", "hydra.run.dir=run")
    assert "refused ${oc.env:LEVER}" in result("run")["error"]
    assert (SECRET in done.err, leaks()) == (False, [])


def test_numbers_and_rlxs_own_keys_are_on_record(monkeypatch):
    monkeypatch.setenv("LENGTH", "7")
    monkeypatch.setenv("NAME", "mine")
    run = train(*KEYS, "env.kwargs.length='${oc.decode:${oc.env:LENGTH}}'", "label=${oc.env:NAME}")
    config = yaml.safe_load(Path(run, "config.yaml").read_text())
    assert (config["env"]["kwargs"], config["label"], config["secrets"]) == (
        {"length": 7},
        "mine",
        {},
    )


def test_a_strangers_run_reads_no_variable(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MAP", "4x4")
    run = train(
        *ALGOS["ppo"], "env.id=FrozenLake-v1", "env.kwargs.map_name=${oc.env:MAP}", "steps=1"
    )
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path / "another user"))
    done = cli("eval", run)
    assert (done.status, "the variable MAP" in done.err) == (2, True)
    assert cli("eval", run, "--trust").status == 0


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_uncommitted_diff_has_only_code_and_configs():
    Path("conf/algo").mkdir(parents=True)
    paths = [*map(Path, (".env", "keys.yaml", "notes.txt", "tool.py", "conf/algo/unused.yaml"))]
    for path in paths:
        path.write_text("")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    for path in paths:
        path.write_text(f"# typed into {path.name}\n")
    diff = Path(train(*KEYS), "code", "uncommitted.diff").read_text()
    assert [path.name for path in paths if f"into {path.name}" in diff] == [
        "tool.py",
        "unused.yaml",
    ]
