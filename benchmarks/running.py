"""What the benchmarks share: running rlx as users do, and the peers' own environments."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
ONE_THREAD = ["device=cpu", "device.threads=1", "logger=none"]


def output_of(*command: Any, **options: Any) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def rlx(*arguments: Any) -> str:
    return output_of(sys.executable, "-m", "rlx", *arguments)


def trained(folder: Path, *overrides: str) -> dict[str, Any]:
    """The result of a run on one thread. One that is there already is resumed, or just read."""
    if (folder / "config.yaml").exists():
        rlx("resume", folder)
    else:
        rlx(*overrides, *ONE_THREAD, f"hydra.run.dir='{folder}'")
    return json.loads((folder / "result.json").read_text())


def peer_python(name: str) -> Path:
    """The interpreter of an environment with `peers/NAME.txt` in it, made on first use."""
    home = Path(__file__).parents[1] / ".peers" / name
    if not (ready := home / "ready").exists():
        output_of(sys.executable, "-m", "venv", home)
        output_of(home / "bin" / "pip", "install", "--requirement", PEERS / f"{name}.txt")
        ready.touch()
    return home / "bin" / "python"
