"""The list of runs that `rlx runs` shows. It reads little, and imports nothing heavy."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rlx.errors import ConfigError, nearest
from rlx.store.folder import RunFolder
from rlx.store.heartbeat import last_beat
from rlx.store.search import run_folders, started_at
from rlx.util.config_keys import typed
from rlx.util.metric_names import SCORE
from rlx.util.processes import shared_out

STATES = ("waiting", "running", "finished", "stopped", "killed", "failed", "pruned", "unreadable")
FIELDS = {"date": "date", "algorithm": "algorithm", "env": "env", "state": "state"}
FIELDS["status"] = "state"  # as `rlx status` calls it


@dataclass
class Listed:
    folder: str
    date: str  # of its start
    state: str = "unreadable"
    label: str | None = None
    algorithm: str | None = None
    env: str | None = None  # or else its dataset
    seed: int | None = None
    steps: int | None = None  # so far
    score: float | None = None
    metric: str | None = None  # the one that `score` is the latest value of
    against: list[str] | None = None  # in a game, the opponents of its final score
    error: str | None = None


def listed_runs(roots: Sequence[str], filters: Sequence[str]) -> list[Listed]:
    """The newest first. A run must match every key of `filters`, in one of that key's values."""
    wanted: dict[str, list[str]] = {}
    for each in filters:
        key, _, values = each.partition("=")
        wanted.setdefault(key.lstrip("+"), []).extend([values, *_alternatives(values)])
    states = (*wanted.get("state", ()), *wanted.get("status", ()))
    for state in (each for values in states for each in values.split(",")):
        if not any(_matches(known, state) for known in STATES):
            raise ConfigError(f"{state} is no state of a run. {nearest(state, STATES)}")

    read = shared_out(_read, run_folders(roots), least=100)
    for key in wanted:
        if read and not any(_values(key, *each) for each in read):
            known = {name for _, config in read for name in _keys(config)} | FIELDS.keys()
            raise ConfigError(f"No run has the key {key}. {nearest(key, known)}")
    runs = [
        run
        for run, config in read
        if all(
            any(_matches(value, pattern) for value in _values(key, run, config) for pattern in own)
            for key, own in wanted.items()
        )
    ]
    return sorted(runs, key=lambda run: (run.date, run.folder), reverse=True)


def _read(path: Path) -> tuple[Listed, dict[str, Any]]:
    folder = RunFolder(path)
    run = Listed(str(path), started_at(path).isoformat(" ", "milliseconds"))
    config: dict[str, Any] = {}
    try:
        config = folder.read_config() if folder.config.exists() else folder.read_job()["config"]
        run.label = None if config["label"] is None else str(config["label"])
        run.algorithm, run.seed = str(config["algo"]["name"]), int(config["seed"])
        env = config["env"].get("id") or config["dataset"].get("id")
        run.env = None if env is None else typed(env)
        _add_outcome(run, folder)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        run.state, run.error = "unreadable", str(error)
    return run, config


def _add_outcome(run: Listed, folder: RunFolder) -> None:
    result = folder.read_result()
    run.state, run.steps = folder.status(result), int(result["steps"])
    run.error = result.get("error") and str(result["error"])
    if run.state == "finished" and result["eval"]:
        metric, score = SCORE, result["eval"]["return_mean"]
        run.against = list(map(str, result["eval"].get("against", ()))) or None
    else:
        beat = last_beat(folder.path)
        metric, score = str(beat.get("metric")), beat.get("score")
        if run.state in ("running", "killed"):
            run.steps = int(beat.get("step", run.steps))
    if score is not None and math.isfinite(score):
        run.metric, run.score = metric, float(score)


def _values(key: str, run: Listed, config: dict[str, Any]) -> list[Any]:
    """What a filter on `key` may match. A group stands for its option, a list for its items."""
    values = [getattr(run, FIELDS[key])] if key in FIELDS else []
    if key == "date":
        values += [run.date[:length] for length in (4, 7, 10)]  # its year, month and day
    node: Any = config
    for part in key.split("."):
        if not isinstance(node, dict) or part not in node:
            return values
        node = node[part]
    if key == "addons" and isinstance(node, dict):
        node = list(node)
    elif isinstance(node, dict):
        node = node.get("name", node)
    return [*values, node, *(node if isinstance(node, list) else ())]


def _matches(value: Any, pattern: str) -> bool:
    """Numbers match however they are written, and `*` stands for any text."""
    if isinstance(value, list):
        items = _alternatives(pattern[1:-1]) if pattern[:1] + pattern[-1:] == "[]" else None
        return items is not None and len(items) == len(value) and all(map(_matches, value, items))
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(pattern) == value
        except ValueError:
            pass
    if value is None or isinstance(value, bool):
        return pattern.lower() == typed(value)
    return fnmatchcase(typed(value), pattern.replace("[", "[[]"))


def _alternatives(text: str) -> list[str]:
    """Split at the commas that are not within brackets."""
    return [each.strip() for each in re.split(r",(?![^\[]*\])", text)] if text else []


def _keys(config: dict[str, Any], prefix: str = "") -> list[str]:
    keys = [f"{prefix}{key}" for key in config]
    for key, value in config.items():
        keys += _keys(value, f"{prefix}{key}.") if isinstance(value, dict) else []
    return keys
