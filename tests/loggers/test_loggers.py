"""The real W&B client, offline or against loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import PIL.Image
import pytest

import rlx

from helpers import ALGOS, SMALL, metrics, result, run_process, toy, train, wait_for
from wandb_server import Server

SETTING = [*ALGOS["dqn"], "steps=60", "eval.every=30", "eval.video=true"]
LOGGED = [*SMALL, *SETTING, "logger=wandb"]


def start(*arguments, module="rlx", **environment):
    """In a process of its own, since W&B reads its settings once."""
    inherited = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.Popen(command, env=inherited | environment, stderr=subprocess.PIPE, text=True)


def notices(process):
    said = process.communicate(timeout=200)[1]
    assert process.returncode == 0, said
    return said


@pytest.fixture
def server():
    with Server() as started:
        started.login = {"WANDB_API_KEY": "a" * 40, "WANDB_BASE_URL": started.url}
        yield started
        started.shutdown()


def records(folder):
    """The offline run's log, which is a series of blocks of checksummed protobuf fragments."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    content, position, fragments, block = path.read_bytes(), 7, b"", 32768
    while position + 7 <= len(content):
        if block - position % block < 7:
            position += block - position % block
        size, kind = (
            int.from_bytes(content[position + 4 : position + 6], "little"),
            content[position + 6],
        )
        fragments += content[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(fragments)
            fragments = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@pytest.mark.slow
def test_without_a_login_the_run_is_logged_offline_in_full():
    assert notices(start(*LOGGED, "hydra.run.dir=run")).count("wandb sync") == 1

    logged = list(records("run"))
    config = values(next(r.run.config.update for r in logged if r.HasField("run")))
    assert (config["algo"]["name"], config["algo"]["epsilon_steps"], config["device"]["name"]) == (
        "dqn",
        12,
        "cpu",
    )
    assert "cloudpickle" in config["system"]["packages"]

    history = [values(r.history.item) for r in logged if r.HasField("history")]
    for ours, theirs in zip(metrics("run"), history[:-1], strict=True):
        assert ours.items() <= theirs.items()
    summary = values(item for r in logged for item in r.summary.update)
    assert (summary["status"], summary["fingerprint"]) == ("finished", result("run")["fingerprint"])
    (video,) = Path("run/wandb").glob("offline-run-*/files/media/videos/**/*.mp4")
    assert video.read_bytes() == Path("run/videos/step_60.mp4").read_bytes()
    assert result("run") == result(train(*SETTING))
    assert summary["best"] == result("run")["best"]
    assert summary["eval"]["return_mean"] == result("run")["eval"]["return_mean"]
    assert [r.metric.step_metric for r in logged if r.metric.glob_name == "*"] == ["step"]

    (artifact,) = (r.artifact for r in logged if r.artifact.type == "model")
    for entry in artifact.manifest.contents:
        Path("fetched", entry.path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(entry.local_path, Path("fetched", entry.path))
    fetched, own = (rlx.load_policy(run).module.state_dict() for run in ("fetched", "run"))
    assert all(own[name].equal(value) for name, value in fetched.items())
    assert Path("fetched/system.json").exists()


@pytest.mark.slow
def test_a_sweeps_runs_are_grouped_by_setting_and_named_by_what_differs():
    grid = ["eval.video=false", "algo.lr=0.1,0.2", "seed=0,1", "hydra.sweep.dir=sweep"]
    notices(start("-m", *LOGGED, *grid))
    runs = [next(r.run for r in records(f"sweep/{job}") if r.HasField("run")) for job in range(4)]
    assert [run.display_name for run in runs] == [
        f"algo.lr={lr} seed={seed}" for lr in (0.1, 0.2) for seed in (0, 1)
    ]
    assert runs[0].run_group == runs[1].run_group != runs[2].run_group == runs[3].run_group
    assert len({run.run_id for run in runs}) == 4


@pytest.mark.slow
def test_an_unreachable_server_does_not_cost_the_run():
    said = notices(start(*LOGGED, "hydra.run.dir=run", WANDB_API_KEY="a" * 40))
    assert "W&B cannot be used online" in said
    assert any(record.HasField("history") for record in records("run"))


@pytest.mark.slow
def test_online_a_resumed_run_is_the_same_run(server):
    said = notices(start(*LOGGED, "hydra.run.dir=run", **server.login))
    said += notices(start("resume", "run", "steps=90", **server.login))
    assert "wandb sync" not in said
    (rows,) = server.history.values()
    assert [row["step"] for row in rows if "eval/return_mean" in row] == [30, 60, 60, 90]
    assert (len(server.runs), len(server.artifacts) >= 2) == (1, True)


@pytest.mark.slow
def test_an_offline_run_that_was_resumed_is_synced_with_all_its_rows(server):
    notices(start(*LOGGED, "eval.video=false", "hydra.run.dir=run"))
    said = notices(start("resume", "run", "steps=90"))
    command = said.rpartition("later: wandb ")[2].splitlines()[0]
    notices(start(*shlex.split(command), module="wandb", **server.login))
    (rows,) = server.history.values()
    assert [row["step"] for row in rows] == [30, 60, 60, 60, 90, 90]


@pytest.mark.slow
def test_a_server_that_vanishes_costs_a_warning_and_the_rest_is_synced_later(server):
    gated = [*toy("Gated", at=40), "eval.video=false", "logger.finish_seconds=2"]
    process = start(*LOGGED, *gated, "hydra.run.dir=run", WANDB_HTTP_TIMEOUT="2", **server.login)
    wait_for(lambda: list(Path().glob("at_gate_*")))
    server.up = False
    Path("gate_open").touch()
    command = notices(process).rpartition("Try later: wandb ")[2].splitlines()[0]
    assert result("run")["status"] == "finished"

    server.up = True
    notices(start(*shlex.split(command), module="wandb", **server.login))
    (rows,) = server.history.values()
    assert [row["step"] for row in rows if "eval/return_mean" in row] == [30, 60]


@pytest.mark.slow
def test_histograms_and_images_reach_wandb():
    notices(start(*LOGGED, "imports=[own_addons]", "addons=[pictures]", "hydra.run.dir=run"))
    history = [values(r.history.item) for r in records("run") if r.HasField("history")]
    (row,) = (row for row in history if row.get("debug/values._type") == "histogram")
    assert (row["step"], sum(row["debug/values.values"])) == (60, 3)
    (picture,) = Path("run/wandb").glob("offline-run-*/files/media/images/debug/*.png")
    assert PIL.Image.open(picture).getpixel((6, 4)) == (60, 60, 60)


@pytest.mark.slow
def test_tensorboard_gets_every_row_once_across_a_resume(cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = Path("run")
    setting = [*SMALL, *ALGOS["dqn"], "steps=100", "eval.every=20", "checkpoint.every=50"]
    setting += ["logger=tensorboard", "imports=[saboteur]", "hydra.run.dir=run"]
    assert run_process(*setting, SABOTAGE="SIGTERM step 70") == 143
    (run / "checkpoints/step_000000000070.pt").unlink()
    time.sleep(1)  # TensorBoard orders its files by the second in their names
    assert cli("resume", run).status == 0
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = [(event.step, event.value) for event in events.Scalars("eval/return_mean")]
    assert logged == [
        (r["step"], r["eval/return_mean"]) for r in metrics(run) if "eval/return_mean" in r
    ]
