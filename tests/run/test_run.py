"""A run's folder, its failures, and opening it again."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import rlx
from rlx.store import tensor_files

from helpers import ALGOS, SMALL, build, metrics, result, toy, train

WALK = [*ALGOS["dqn"], *toy("Walk"), "steps=60"]


def test_the_folder_holds_the_whole_record(cli):
    Path("mine.py").write_text("X = 1\n")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], check=True)
    Path("mine.py").write_text("X = 2\n")
    done = cli("algo=dqn", "steps=2500", "algo.update_every=500", "logger=none", "imports=[mine]")
    (folder,) = Path("outputs").iterdir()
    assert done.status == 0
    assert str(folder) in done.out
    assert re.search(r"2,500/2,500 steps, [\d,.]+/s, 0:00:00 left", done.err)

    text = (folder / "config.yaml").read_text()
    config = yaml.safe_load(text)
    assert (config["format"], config["algo"]["name"], config["algo"]["epsilon_steps"]) == (
        1,
        "dqn",
        500,
    )
    # With one agent there is nothing to share and no game. The last is the network's own name.
    left = re.findall(r"\w+: auto|\$\{|rlx\.", text)
    assert left == ["share: auto", "game: auto", "name: auto"]

    system = json.loads((folder / "system.json").read_text())
    assert {"python", "os", "cpu", "accelerator", "code", "command", "dataset"} <= system.keys()
    assert {"cloudpickle", "torch", "hydra-core"} <= system["packages"].keys()
    assert system["git"]["dirty"]
    assert "+X = 2" in (folder / "code/uncommitted.diff").read_text()
    assert (folder / "code/mine.py").read_text() == "X = 2\n"
    assert system["code"] != json.loads(cli("info", "--json").out)["code"]

    assert [row["step"] for row in metrics(folder)] == [1000, 2000, 2500, 2500]
    outcome = result(folder)
    assert (outcome["status"], outcome["steps"], outcome["exact"]) == ("finished", 2500, True)
    assert metrics(folder)[-1]["eval/return_mean"] == np.mean(outcome["eval"]["returns"])
    for path in folder.rglob("*.pt"):
        assert torch.load(path, weights_only=True)["format"] == (2 if "step" in path.name else 1)


def test_the_command_is_recorded_without_secrets(monkeypatch):
    monkeypatch.setattr(
        "sys.orig_argv", ["rlx", "env.kwargs.api_key=abc", "x=http://u:abc@h/", "seed=1"]
    )
    assert "abc" not in str(rlx.system_info()["command"])
    assert "seed=1" in rlx.system_info()["command"]


@pytest.mark.parametrize(
    ("algo", "names"),
    [
        (
            "ppo",
            [
                "train/entropy",
                "train/kl",
                "train/clip_fraction",
                "train/explained_variance",
                "grad_norm/total",
            ],
        ),
        ("dqn", ["train/q", "train/epsilon", "loss/q", "grad_norm/q"]),
        (
            "sac",
            ["train/q", "train/entropy", "train/temperature", "grad_norm/actor", "loss/critic"],
        ),
        ("td3", ["train/q", "loss/actor", "grad_norm/critic"]),
    ],
)
def test_each_algorithm_logs_why_it_might_not_learn(algo, names):
    folder = train(
        *ALGOS[algo], *toy("Counter", continuous=algo != "dqn"), "env.num_envs=4", "steps=96"
    )
    row = metrics(folder)[0]
    assert np.isfinite([row[name] for name in names]).all()
    assert row["train/return"] == row["train/length"] == 3


def test_a_used_folder_is_never_written_over(cli):
    first, second = build(*WALK, folder="run"), build(*WALK, folder="run")
    first.train()
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    with pytest.raises(ValueError, match="already holds a run"):
        second.train()
    assert cli(*SMALL, *WALK, "seed=1", "hydra.run.dir=run").status == 2
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


def test_training_leaves_the_callers_process_as_it_was():
    def settings():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    run = build(*WALK, "device.threads=2")
    before = settings()
    run.train()
    assert settings() == before


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan_observation", "At step 50, the env gave bad data: observation has the value nan"),
        ("infinite_reward", "At step 50, the env gave bad data: reward has the value inf"),
        ("shape", "observation has shape (1,) but must have shape (2,)"),
        ("pipe", "BrokenPipeError: the simulator has gone"),
        ("old_api", "must return (observation, reward, terminated, truncated, info)"),
        ("huge_reward", "At step 72, loss/total is "),
    ],
)
def test_bad_numbers_stop_the_run_and_the_last_good_checkpoint_stays(fault, message, cli):
    done = cli(
        *SMALL,
        *ALGOS["ppo"],
        *toy("Faulty", fault=fault),
        "checkpoint.every=40",
        "hydra.run.dir=run",
    )
    assert (done.status, result("run")["status"]) == (1, "failed")
    assert message in done.err
    assert "Traceback" in Path("run/run.log").read_text()
    assert all(weight.isfinite().all() for weight in rlx.load_policy("run").module.parameters())


def test_debug_is_eager_in_one_process_and_keeps_the_batch(cli):
    heavy = ["device.compile=true", "env.vector=async", "debug=true", "hydra.run.dir=run"]
    done = cli(*SMALL, *ALGOS["ppo"], *toy("Faulty", fault="huge_reward"), *heavy)
    assert (done.status, "debug_batch.pt" in done.err) == (1, True)
    samples, _ = torch.load("run/debug_batch.pt", weights_only=True)["inputs"]
    assert samples["value_target"].max() > 1e38
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    assert (config["device"]["compile"], config["env"]["vector"]) == (False, "sync")


def test_eval_repeats_the_runs_own_score_and_takes_overrides(cli):
    folder = train(*WALK, "eval.episodes=3")
    assert json.loads(cli("eval", folder, "--json").out) == result(folder)["eval"]
    other = json.loads(
        cli("eval", folder, "seed=1", "eval.episodes=2", "env.kwargs.length=4", "--json").out
    )
    assert other["lengths"] == [4, 4]
    assert "cannot change algo.lr" in cli("eval", folder, "algo.lr=1").err
    assert "must have shape (2,)" in cli("eval", folder, "env.id=CartPole-v1").err


def test_evaluation_stacks_copies_of_an_array_that_the_env_reuses():
    env = rlx.load_env(train(*ALGOS["dqn"], *toy("Counter"), "wrapper.stack=3", "steps=1"))
    env.reset()
    env.step(0)
    assert env.step(0)[0].tolist() == [[0], [1], [2]]


def test_several_evaluation_envs_play_the_same_episodes_as_one():
    setting = [*ALGOS["dqn"], *toy("Spaces"), "steps=30", "eval.episodes=7"]
    alone, together = (result(train(*setting, f"eval.num_envs={n}"))["eval"] for n in (1, 3))
    assert alone == together
    assert len(set(alone["lengths"])) > 2


def test_the_best_policy_is_kept_beside_the_last(cli):
    folder = train(*WALK, "steps=200", "eval.every=20", "checkpoint.every=10", "checkpoint.keep=3")
    scores = [row["eval/return_mean"] for row in metrics(folder) if "eval/return_mean" in row]
    assert len(scores) == 10
    assert json.loads(cli("eval", folder, "--checkpoint", "best", "--json").out)[
        "return_mean"
    ] == max(scores)
    assert len(list(folder.glob("checkpoints/step_*"))) == 3


def test_info_keys_and_the_step_limit(capsys):
    setting = [*ALGOS["dqn"], "steps=5", "eval.info_keys=[success,sucess]"]
    folder = train(*setting, *toy("Counter"))
    assert metrics(folder)[-1]["eval/success"] == result(folder)["eval"]["info"]["success"] == 1
    endless = result(train(*setting, *toy("Counter", length=10**9)))["eval"]
    assert (endless["lengths"], endless["info"]) == ([30], {"success": 0})
    notices = capsys.readouterr().err
    assert "Did you mean success?" in notices
    assert "cut off at eval.max_steps=30" in notices


def test_a_video_that_cannot_be_made_is_refused_before_training(cli):
    done = cli(*SMALL, *WALK, "eval.video=true")
    assert (done.status, "eval.video" in done.err, "Training" in done.err) == (2, True, False)


def test_a_strangers_run_needs_trust_to_run_its_code(cli, monkeypatch, tmp_path):
    own_code, plain = train(*WALK), train(*ALGOS["dqn"], "steps=5")
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path / "another user"))
    assert cli("eval", plain).status == cli("eval", own_code, "--trust").status == 0
    assert cli("resume", own_code, "steps=70", "--trust").status == 0
    for command in (["eval", own_code], ["resume", own_code, "steps=80"]):
        assert "--trust" in cli(*command).err
    with pytest.raises(ValueError, match="trust=True"):
        rlx.load_env(own_code)


def test_a_stored_config_is_never_interpolated():
    folder = train(*ALGOS["dqn"], *toy("Spaces"), "steps=5")
    path = folder / "config.yaml"
    path.write_text(path.read_text().replace("kwargs: {}", "kwargs: {action: '${oc.env:HOME}'}"))
    with pytest.raises(KeyError, match=r"\$\{oc.env:HOME\}"):
        rlx.load_env(folder, trust=True)


def test_a_stored_config_with_a_tag_is_refused(cli):
    config = train(*WALK) / "config.yaml"
    call = '!!pairs [{a: "${oc.create:{_target_: os.mkdir, _args_: [ran]}}"}]'
    config.write_text(config.read_text().replace("kwargs: {}", f"kwargs: {{length: {call}}}"))
    assert "has the tag" in cli("eval", config.parent, "--trust").err
    assert not Path("ran").exists()


def test_a_checkpoint_with_code_in_it_is_not_opened(tmp_path):
    torch.save({"format": 1, "policy": Path("any object")}, tmp_path / "step.pt")
    with pytest.raises(ValueError, match="other than tensors and plain values"):
        tensor_files.load(tmp_path / "step.pt")


@pytest.mark.parametrize("name", ["config.yaml", "result.json"])
def test_a_newer_format_is_refused(name, cli):
    path = train(*WALK) / name
    path.write_text(re.sub(r'(format"?): 1', r"\1: 99", path.read_text()))
    done = cli("resume", path.parent)
    assert (done.status, "format 99" in done.err) == (2, True)


def test_check_shows_the_run_and_leaves_nothing(cli):
    done = cli("check", "algo=sac", "env.id=Pendulum-v1")
    assert done.status == 0
    for part in (
        "Bounded(low=-2.0, high=2.0",
        "out_features=256",
        "3.4 MB of memory",
        "loss/critic",
    ):
        assert part in done.out
    assert list(Path().iterdir()) == []
    assert cli("check", *toy("Faulty", fault="nan_observation")).status == 2


@pytest.mark.parametrize(("envs", "logged"), [(50, [1000, 2000, 3000, 4000]), (80, [2000, 4000])])
def test_many_envs_get_fewer_rows(envs, logged):
    run = train(*ALGOS["ppo"], f"env.num_envs={envs}", "steps=4000", "batch.size=500")
    assert [row["step"] for row in metrics(run) if "train/return" in row] == logged
