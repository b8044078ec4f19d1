"""The real W&B client, offline or against loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ALGOS, SMALL, metrics, result, train

SETTING = [*ALGOS["dqn"], "steps=60", "eval.every=30", "eval.video=true"]


def run_logged(**environment):
    """In a process of its own, since W&B reads its settings once."""
    inherited = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    command = [sys.executable, "-m", "rlx", *SMALL, *SETTING, "logger=wandb", "hydra.run.dir=run"]
    done = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done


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


def test_without_a_login_the_run_is_logged_offline_in_full():
    done = run_logged()
    assert done.stderr.count("wandb sync") == 1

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


@pytest.mark.slow
def test_with_a_login_it_goes_online_and_an_unreachable_server_does_not_cost_the_run():
    done = run_logged(WANDB_API_KEY="a" * 40)
    assert "W&B cannot be used online" in done.stderr
    assert any(record.HasField("history") for record in records("run"))
