"""The record of the machine, packages and code behind a run."""

import importlib.metadata
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil
import torch

from rlx import device
from rlx.reproducibility.sources import own_sources, source_hash, user_sources
from rlx.util.processes import usable_cores

FORMAT = 1
# The packages whose version can change a run's numbers.
NUMERIC_PACKAGES = ("torch", "numpy", "gymnasium", "ale-py", "mujoco", "box2d", "tensordict")
SECRET = re.compile(r"(api_?key|access_?key|token|secret|password|credentials?)$", re.IGNORECASE)


def system_info(modules: Iterable[str] = ()) -> dict[str, Any]:
    """Python, OS, processor, accelerator, packages, git state, code hash and command.

    `modules` names the user's imported modules, whose source counts towards the code hash.
    """
    return {
        "format": FORMAT,
        "python": platform.python_version(),
        "os": platform.platform(),
        "cpu": {
            "model": _processor(),
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "cores": usable_cores(),
            "memory": psutil.virtual_memory().total,
        },
        "accelerator": _accelerator(),
        "packages": _packages(),
        "git": _git_state(),
        "code": source_hash(own_sources() | user_sources(modules)),
        "command": [_without_secret(argument) for argument in sys.orig_argv],
        "dataset": None,
    }


def differences(
    recorded: dict[str, Any], current: dict[str, Any], every: bool = False
) -> list[str]:
    """What differs between two records that is known to change numbers, or with `every`, all."""
    before, after = (
        _decisive(record) | ({"the OS": record["os"], **record["packages"]} if every else {})
        for record in (recorded, current)
    )
    if not (every or recorded.get("uses_accelerator") or current.get("uses_accelerator", True)):
        del before["the accelerator"], after["the accelerator"]
    return [
        f"{name} was {before.get(name) or 'absent'} and is now {after.get(name) or 'absent'}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def git(*arguments: str) -> str:
    """Git's output in the working directory, or nothing without git or a repository."""
    return _output_of("git", *arguments)


def _output_of(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")


def _decisive(record: dict[str, Any]) -> dict[str, Any]:
    return {
        "the processor": (record["cpu"]["model"], record["cpu"]["instructions"]),
        "the accelerator": record["accelerator"],
        "Python": record["python"],
        "the code hash": record["code"],
        "the dataset hash": (record["dataset"] or {}).get("hash"),
        **{name: record["packages"].get(name) for name in NUMERIC_PACKAGES},
    }


def _processor() -> str:
    if sys.platform == "darwin":
        return _output_of("sysctl", "-n", "machdep.cpu.brand_string").strip() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    return processor_in(cpuinfo.read_text() if cpuinfo.exists() else "") or platform.machine()


def processor_in(cpuinfo: str) -> str:
    """ARM's processors have no model name, only the numbers of their maker and design."""
    fields = dict(re.findall(r"^(model name|CPU implementer|CPU part)\s*: (.*)", cpuinfo, re.M))
    return fields.get("model name") or ", ".join(map(" ".join, fields.items()))


def _accelerator() -> dict[str, Any] | None:
    best = device.available()[0]
    if best == "cuda":
        return {"type": best, "name": device.cuda().get_device_name(), "cuda": torch.version.cuda}
    return None if best == "cpu" else {"type": best}


def _packages() -> dict[str, str]:
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        # Parsing all of each package's metadata would take a tenth of a second.
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        name, version = (re.search(rf"^{key}: (.*)", text, re.M) for key in ("Name", "Version"))
        if name and version:  # the first on the path wins, as it does on import
            versions.setdefault(re.sub(r"[-_.]+", "-", name[1]).lower(), version[1])
    return dict(sorted(versions.items()))


def _git_state() -> dict[str, Any] | None:
    commit = git("rev-parse", "HEAD")
    if not commit:
        return None
    return {"commit": commit.strip(), "dirty": bool(git("status", "--porcelain"))}


def _without_secret(argument: str) -> str:
    key, assigns, _ = argument.partition("=")
    if assigns and SECRET.search(key):
        return f"{key}=<hidden>"
    return re.sub(r"://[^/@\s]+@", "://<hidden>@", argument)
