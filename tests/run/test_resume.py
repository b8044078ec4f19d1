"""A run that is killed and resumed ends as one that never stopped."""

import importlib
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import rlx
from rlx.api.resume import reopen
from rlx.device import has_compiler
from rlx.run.run import Occasion

from helpers import (
    ALGOS,
    ONLINE,
    SMALL,
    SMALL_CNN,
    assert_same_run,
    metrics,
    offline,
    record,
    research,
    result,
    run_process,
    toy,
    train,
    walking,
)

COMMON = ["imports=[saboteur]", "steps=160", "checkpoint.every=26", "eval.every=50"]
PPO, DQN, PQN, SAC, TD3 = map(ALGOS.get, ("ppo", "dqn", "pqn", "sac", "td3"))
WALK = [*DQN, *toy("Walk")]
ATARI = ["env=atari", "env.id=ALE/Breakout-v5", "wrapper.size=36", *SMALL_CNN]
SETTINGS = {
    "ppo, classic control": [*PPO, "env.num_envs=2", "normalization=running", "algo.lr_final=0"],
    "ppo, MuJoCo, async": [*PPO, "env.id=Hopper-v5", "env.num_envs=2", "env.vector=async"],
    "ppo, LunarLander": [*PPO, "env.id=LunarLander-v3"],
    "dqn, decayed epsilon, n-step, wrapped round": [*WALK, "batch=nstep", "buffer.capacity=40"],
    "dqn, Atari with sticky actions and lost lives": [*DQN, *ATARI],
    "dqn, global generators": [*DQN, *toy("GloballySeeded"), "env.num_envs=2"],
    "dqn, memory across episodes": [*DQN, *toy("Curriculum"), "env.num_envs=2"],
    "pqn": [*PQN, "env.num_envs=2"],
    "ppo, masks, memory, info, async": [
        *(*PPO, *research("Doors"), "env.num_envs=2", "env.vector=async", "network=lstm"),
        *("network.memory=4", "spec.action_mask=info.legal.now", "env.info_keys=[terms.room:sum]"),
    ],
    "ppo, nested actions": [*PPO, *research("Panel")],
    "dqn, priorities, wrapped round": [*WALK, "batch=prioritized", "buffer.capacity=40"],
    "sac, hindsight": [*SAC, *research("Reach"), "batch=hindsight"],
    "sac, MuJoCo, memmap": [*SAC, "env.id=Ant-v5", "buffer=memmap", "normalization=running"],
    "td3, nested and stacked": [
        *TD3,
        *toy("Spaces", observation="nested", action="box"),
        "wrapper.stack=3",
    ],
}


def killed(setting, blow, folder="stopped"):
    status = run_process(*SMALL, *COMMON, *setting, f"hydra.run.dir={folder}", SABOTAGE=blow)
    assert status == -signal.SIGKILL
    assert result(folder)["status"] == "running"
    return folder


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.slow
def test_after_a_kill_in_mid_episode(name, cli):
    folder = killed(SETTINGS[name], "SIGKILL step 73")
    done = cli("resume", folder)
    assert "Resuming at step 0" not in done.err
    assert_same_run(folder, train(*COMMON, *SETTINGS[name]))
    assert result(folder)["exact"]


@pytest.mark.parametrize("file", [1, 2, 3, 4, 5, 14])
@pytest.mark.slow
def test_after_a_kill_in_mid_checkpoint(file, cli):
    folder = killed(WALK, f"SIGKILL file {file}")
    assert cli("resume", folder).status == 0
    assert_same_run(folder, train(*COMMON, *WALK))
    assert not list(Path(folder).rglob("*.partial"))


@pytest.mark.slow
def test_offline_after_two_kills(cli):
    setting = [*offline(record("CartPole-v1", 5, 20)), "normalization=dataset", "algo.lr_final=0"]
    folder = killed(setting, "SIGKILL step 60")
    assert run_process("resume", folder, SABOTAGE="SIGKILL step 70") == -signal.SIGKILL
    assert "Resuming at step 104" in cli("resume", folder).err
    assert_same_run(folder, train(*COMMON, *setting))


@pytest.mark.slow
@pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
@pytest.mark.parametrize("algo", [*ONLINE, "bc", "images"])
def test_compiled_updates_resume_exactly_and_agree_with_eager_ones(algo, cli):
    if algo == "bc":
        setting = offline(record("CartPole-v1", 5, 20))
    elif algo == "images":
        setting = [*PPO, *ATARI]
    else:
        setting = [*walking(algo), "normalization=running"]
    straight = train(*COMMON, *setting, "device.compile=true")
    assert "cannot be compiled" not in (straight / "run.log").read_text()
    folder = killed([*setting, "device.compile=true"], "SIGKILL step 73")
    assert cli("resume", folder).status == 0
    assert_same_run(folder, straight)
    weights = [
        rlx.load_policy(run).module.actor.state_dict()
        for run in (straight, train(*COMMON, *setting))
    ]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_checkpoints_first(name, cli):
    status = run_process(
        *SMALL, *COMMON, *WALK, "hydra.run.dir=stopped", SABOTAGE=f"{name} step 73"
    )
    assert status == 128 + getattr(signal, name)
    assert (result("stopped")["status"], result("stopped")["steps"]) == ("interrupted", 73)
    assert "Resuming at step 73" in cli("resume", "stopped").err
    assert_same_run("stopped", train(*COMMON, *WALK))


def test_an_env_that_cannot_be_restored_starts_afresh_with_a_sound_buffer(capsys):
    folder = train(*DQN, *toy("Unrepeatable"), "steps=40", "buffer.capacity=1000")
    run = reopen(folder, ["steps=80"], False, Occasion())
    assert run.train()["exact"] is False
    assert "start fresh episodes" in capsys.readouterr().err
    steps = run.experience.buffer.read(np.arange(80))
    assert steps.truncated[39]
    elapsed = (steps.next_observation - steps.observation)[:, 1]
    assert elapsed.tolist() == pytest.approx([1 / 17] * 80, abs=1e-6)
    assert reopen(folder, ["steps=81"], False, Occasion()).train()["exact"] is False


@pytest.mark.parametrize(
    "change",
    ["eval.every=7", "eval.episodes=0", "checkpoint.every=5", "env.vector=async", "debug=true"],
)
def test_settings_that_leave_the_fingerprint_alone(change):
    setting = [*PPO, *toy("GloballySeeded"), "env.num_envs=2", "normalization=running", "steps=100"]
    assert result(train(*setting, change))["fingerprint"] == result(train(*setting))["fingerprint"]


def test_the_seed_and_the_statistics_are_in_the_fingerprint():
    setting = [*PPO, *toy("Walk"), "steps=24", "algo.lr=1e-30", "normalization=running"]
    variants = [[], ["seed=1"], ["env.kwargs.length=5"]]
    assert len({result(train(*setting, *variant))["fingerprint"] for variant in variants}) == 3


@pytest.mark.parametrize(
    "setting", [[*PPO, *toy("Walk"), "algo.lr_final=1e-4"], WALK], ids=["ppo", "dqn"]
)
def test_an_extended_run_is_reproduced_by_its_final_config(setting, cli):
    folder = train(*setting, "steps=100", "eval.every=50")
    assert cli("resume", folder, "steps=2e2").status == 0
    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert (config.pop("format"), config["steps"], config["algo"]["schedule_steps"]) == (
        1,
        200,
        100,
    )
    rlx.build(config, "again").train()
    assert_same_run(folder, "again")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo.lr=0.5", "cannot change algo.lr"),
        ("seed=3", "cannot change seed"),
        ("buffer=memmap", "cannot change buffer"),
        ("eval.episods=3", "Did you mean eval.episodes?"),
        ("steps=10", "less than the 30"),
        ("steps=40.5", "whole number"),
        ("~eval.video", "takes key=value"),
    ],
)
def test_an_override_that_cannot_apply_is_refused_and_nothing_is_lost(override, message, cli):
    folder = train(*WALK, "steps=30")
    before = {path: path.read_bytes() for path in folder.rglob("*.*") if path.name != "run.log"}
    done = cli("resume", folder, override)
    assert (done.status, message in done.err) == (2, True), done.err
    assert {path: path.read_bytes() for path in before} == before


def test_overrides_that_can_apply_do(cli):
    folder = train(*WALK, "steps=30")
    assert "has finished" in cli("resume", folder).err
    assert cli("resume", folder, "eval.episodes=3", "seed=0").status == 0
    assert (len(result(folder)["eval"]["returns"]), result(folder)["exact"]) == (3, True)
    assert len([row for row in metrics(folder) if "eval/return_mean" in row]) == 1
    assert cli("resume", folder, "steps=40", "device.threads=2").status == 0
    assert result(folder)["exact"] is False


@pytest.mark.parametrize("damaged", ["step_*.pt", "buffer/*.pt"])
@pytest.mark.slow
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(damaged, cli):
    folder = killed(WALK, "SIGKILL step 90")
    newest = max(Path(folder, "checkpoints").glob(damaged))
    content = bytearray(newest.read_bytes())
    content[200] ^= 1
    newest.write_bytes(content)
    done = cli("resume", folder)
    assert "is damaged" in done.err
    assert "Resuming at step 52" in done.err
    assert_same_run(folder, train(*COMMON, *WALK))


def test_a_moved_run_resumes_and_other_versions_make_it_inexact(cli):
    folder = train(*WALK, "steps=30").rename("moved here")
    record_path = folder / "system.json"
    record_path.write_text(record_path.read_text().replace('"numpy": "', '"numpy": "0.'))
    assert "numpy was 0." in cli("resume", folder, "steps=40").err
    assert (result(folder)["steps"], result(folder)["exact"]) == (40, False)


def test_a_change_of_device_settings_is_remembered_through_another_kill(cli):
    folder = train(*COMMON, *WALK, "steps=30")
    changed = ["steps=50", "device.precision=bfloat16"]
    assert run_process("resume", folder, *changed, SABOTAGE="SIGKILL step 2") == -signal.SIGKILL
    assert cli("resume", folder).status == 0
    assert result(folder)["exact"] is False


def test_an_edit_to_a_module_that_the_users_module_imports_makes_a_resume_inexact(cli):
    Path("outer_module.py").write_text("from physics import GRAVITY\n")
    Path("physics.py").write_text("GRAVITY = 9\n")
    folder = train(*WALK, "steps=30", "imports=[outer_module]")
    assert (folder / "code/physics.py").exists()
    Path("physics.py").write_text("GRAVITY = 10\n")
    assert "The earlier code runs" in cli("resume", folder, "steps=31").err
    assert result(folder)["exact"]
    importlib.reload(importlib.import_module("physics"))
    assert "physics.py changed" in cli("resume", folder, "steps=32").err
    assert not result(folder)["exact"]


def test_extending_loses_neither_the_best_policy_nor_a_result_without_checkpoints(cli):
    folder = train(*WALK, "steps=30")
    assert cli("resume", folder, "steps=40", "eval.episodes=0").status == 0
    assert result(folder)["best"]["step"] == 30
    (folder / "checkpoints").rename("elsewhere")
    assert cli("resume", folder, "steps=50").status == 2
    assert result(folder)["steps"] == 40


@pytest.mark.parametrize(("lr_final", "warned"), [(0, True), (1e-4, False), ("null", False)])
def test_extending_a_run_whose_learning_rate_has_ended_is_warned_of(lr_final, warned, cli):
    first = cli(*SMALL, *ALGOS["dqn"], f"algo.lr_final={lr_final}", "steps=40", "hydra.run.dir=run")
    before, again = result("run")["fingerprint"], cli("resume", "run", "steps=60")
    assert "learns nothing" not in first.err
    assert ("learns nothing after step 40" in again.err) == warned
    assert (result("run")["fingerprint"] == before) == warned
