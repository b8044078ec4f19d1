"""A new user's whole road, on envs that nobody here wrote."""

import json
import signal

import minari
import pytest

from helpers import ALGOS, QUIET, assert_same_run, offline, result, run_process

ENVS = {
    "minigrid": ["env.id=minigrid:MiniGrid-DoorKey-5x5-v0", "spec.exclude=[mission]"],
    "highway": ["env.id=highway_env:highway-fast-v0"],
    "pointmaze": ["env.id=gymnasium_robotics:PointMaze_UMaze-v3"],
    "taxi": ["env.id=gymnasium:Taxi-v4", "spec.action_mask=info.action_mask"],
}
SHORT = [*QUIET, "network.hidden=[16]", "batch.size=16", "eval.episodes=2", "eval.max_steps=20"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ENVS)
def test_check_train_kill_resume_evaluate_collect_clone_export(name, cli):
    env, *keys = ENVS[name]
    online = [*SHORT, env, *keys, "algo.rollout_steps=16", "env.num_envs=2", "steps=128"]
    online += ["checkpoint.every=40", "imports=[saboteur]", "wrapper.stack=2"]
    checked = cli("check", *online, "eval.max_steps=999")
    assert (checked.status, "differ" in checked.err) == (0, False), checked.err
    assert cli(*online, "hydra.run.dir=whole").status == 0
    assert run_process(*online, "hydra.run.dir=run", SABOTAGE="SIGKILL step 50") == -signal.SIGKILL
    resumed = cli("resume", "run")
    assert result("run")["exact"], resumed.err
    assert_same_run("run", "whole")
    assert json.loads(cli("eval", "run", "--json").out) == result("run")["eval"]

    dataset = f"third_party/{name}-v0"
    collected = cli("collect", "run", "--id", dataset, "--episodes", 3, "--noise", 0.3)
    assert collected.status == 0, collected.err
    assert minari.load_dataset(dataset)[2].rewards.size > 0
    module = env.removeprefix("env.id=").partition(":")[0]
    cloning = [*SHORT, *offline(dataset), *keys, f"imports=[{module}]", "steps=10"]
    cloned = cli(*cloning, "hydra.run.dir=clone")
    assert len(result("clone")["eval"]["returns"]) == 2, cloned.err
    for run in ("run", "clone"):
        exported = cli("export", run, "--out", f"{run}.onnx")
        assert exported.status == 0, exported.err


@pytest.mark.slow
@pytest.mark.parametrize("env", ["gymnasium_robotics:PointMaze_UMaze-v3", "highway_env:parking-v0"])
def test_hindsight(env, cli):
    setting = [*SHORT, *ALGOS["sac"], f"env.id={env}", "batch=hindsight"]
    assert cli(*setting, "steps=40", "hydra.run.dir=run").status == 0
    assert cli("resume", "run", "steps=80").status == 0
    assert cli(*setting, "steps=80", "hydra.run.dir=whole").status == 0
    assert_same_run("run", "whole")
