"""What the benchmarks share: running rlx as users do, and the peers' own environments."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil

PEERS = Path(__file__).parent / "peers"
ONE_THREAD = ["device=cpu", "device.threads=1", "logger=none"]


def output_of(*command: Any, **options: Any) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def watched(command: list[Any], **options: Any) -> tuple[str, float, int]:
    """A command's output, its seconds, and the peak bytes of it and its helpers together."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.monotonic(), 0
        process = psutil.Popen([*map(str, command)], stdout=out, stderr=errors, **options)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
        seconds = time.monotonic() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return out.read(), seconds, peak


def rlx(*arguments: Any) -> str:
    return output_of(sys.executable, "-m", "rlx", *arguments)


def trained(folder: Path, *overrides: str) -> dict[str, Any]:
    """The result of a run on one thread. One that is there already is resumed, or just read."""
    if (folder / "config.yaml").exists():
        rlx("resume", folder)
    else:
        rlx(*overrides, *ONE_THREAD, f"hydra.run.dir='{folder}'")
    return json.loads((folder / "result.json").read_text())


def write_for_d3rlpy(ids: list[str], path: Path) -> None:
    """The datasets' episodes, as `transitions` in peers/d3rlpy_offline.py reads them."""
    from rlx.datasets import read_episodes

    episodes = [episode for each in ids for episode in read_episodes(each)]
    arrays = {"terminated": np.array([bool(episode.terminated[-1]) for episode in episodes])}
    for number, episode in enumerate(episodes):
        seen = np.concatenate([episode.observation, episode.last_observation])
        # Frames get the channel axis that d3rlpy wants.
        arrays[f"o{number}"] = seen[:, None] if seen.dtype == np.uint8 else seen.astype("f4")
        arrays[f"a{number}"] = episode.action.numpy()
        arrays[f"r{number}"] = episode.reward.float().numpy()
    np.savez(path, **arrays)


def peer_python(name: str) -> Path:
    """The interpreter of an environment with `peers/NAME.txt` in it, made on first use."""
    if name == "sb3" and find_spec("sb3_contrib"):  # a machine may have no package registry
        return Path(sys.executable)
    home = Path(__file__).parents[1] / ".peers" / name
    if not (ready := home / "ready").exists():
        output_of(sys.executable, "-m", "venv", home)
        output_of(home / "bin" / "pip", "install", "--requirement", PEERS / f"{name}.txt")
        ready.touch()
    return home / "bin" / "python"
