import logging
import os
import sys
from pathlib import Path

import ale_py  # noqa: F401  (tests make its envs directly, in any order)
import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
torch.set_num_threads(1)
pytest.register_assert_rewrite("helpers")


@pytest.fixture(autouse=True, scope="session")
def no_outside_world(tmp_path_factory):
    """Nothing reaches another host, or the user's own datasets, cache and logins."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_", "MINARI_", "HF_"))]:
            patch.delenv(name)
        variables = {
            "WANDB_MODE": "offline",
            "WANDB_BASE_URL": "http://127.0.0.1:9",
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_X_DISABLE_STATS": "true",
            **{f"WANDB_{kind}_DIR": home / "wandb" for kind in ("CONFIG", "CACHE", "DATA")},
            "RAY_USAGE_STATS_ENABLED": "0",
            "NETRC": home / "netrc",
            "HF_ENDPOINT": "http://127.0.0.1:9",
            "HF_HOME": home / "huggingface",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "MINARI_DATASETS_PATH": home / "minari",
            "RLX_CACHE_DIR": home / "cache",
            "PYTHONPATH": Path(__file__).parent / "support",
            "SDL_VIDEODRIVER": "dummy",
            "SDL_AUDIODRIVER": "dummy",
        }
        for name, value in variables.items():
            patch.setenv(name, str(value))
        yield


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """Hydra points the root logger at a stream that pytest closes after the test."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    yield
    logging.root.setLevel(level)
    logging.root.handlers[:] = handlers
    if absl := sys.modules.get("absl.logging"):  # dm_control's, which would close pytest's stream
        absl.get_absl_handler().python_handler.stream = sys.__stderr__


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its status, stdout and stderr."""
    from rlx.cli import main

    from helpers import Finished

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return run
