"""Finding runs under some folders, and reading what a report needs of each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlx.errors import ConfigError, DataError, nearest
from rlx.store.folder import RunFolder
from rlx.store.metrics import last_value, logged_names, read_curves
from rlx.store.search import run_folders
from rlx.util.config_keys import Setting, digest, flat, setting_of
from rlx.util.processes import shared_out

SCORE, TRAINING_SCORE = "eval/return_mean", "train/return"
Curve = dict[int, float]


@dataclass(frozen=True)
class TaskScores:
    order: tuple[str, ...]
    steps: list[int]  # of the matrix's rows
    matrix: list[list[float]]


@dataclass(frozen=True)
class Found:
    """A finished run that has a value of the metric."""

    folder: Path
    keys: Setting  # all of them
    setting: Setting
    value: float
    curves: dict[str, Curve]
    code: str
    video: Path | None
    columns: dict[str, float]  # each variant's score, and the metrics of tasks
    tasks: TaskScores | None
    label: str | None
    later_code: bool  # than its sweep began with
    fingerprint: str | None
    data: str | None  # the hash of its dataset
    stopped: bool  # before its last step


@dataclass(frozen=True)
class LeftOut:
    folder: str
    status: str
    reason: str


def find(roots: Sequence[str], metric: str) -> tuple[list[Found], list[LeftOut]]:
    read = shared_out(partial(_read, metric=metric), run_folders(roots), least=50)
    if not read:
        raise ConfigError(f"There is no run under {', '.join(roots)}.")
    found = [run for run in read if isinstance(run, Found)]
    left_out = [run for run in read if isinstance(run, LeftOut)]
    finished = [RunFolder(run.folder) for run in left_out if run.status == "finished"]
    if finished and not found and metric not in (names := logged_names(finished[0].metrics)):
        raise ConfigError(f"No run has --metric {metric}. {nearest(metric, names)}")
    return found, left_out


def without_repeats(runs: Sequence[Found]) -> tuple[list[Found], list[LeftOut]]:
    """A copy or an exact repeat of a run is no new sample, and would narrow the intervals."""
    firsts, repeats = dict[object, Found](), []
    for run in runs:
        policy = run.fingerprint or run.folder
        same = digest(run.setting), run.label, run.keys["seed"], policy, run.value
        if (first := firsts.setdefault(same, run)) is not run:
            repeats.append(LeftOut(str(run.folder), "finished", f"it repeats {first.folder}"))
    return list(firsts.values()), repeats


def _read(path: Path, metric: str) -> Found | LeftOut:
    folder = RunFolder(path)
    try:
        result = folder.read_result()
        if result["status"] != "finished":
            reason = result.get("error") or f"at step {result['steps']:,}"
            status = folder.status(result) if result["status"] == "running" else result["status"]
            return LeftOut(str(folder.path), status, str(reason))
        return _finished(folder, result, metric)
    except DataError as error:
        return LeftOut(str(folder.path), "unreadable", str(error))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"its record is not as rlx writes one ({type(error).__name__}: {error})"
        return LeftOut(str(folder.path), "unreadable", reason)


def _finished(folder: RunFolder, result: dict[str, Any], metric: str) -> Found | LeftOut:
    config, system = folder.read_config(), folder.read_record(folder.system) or {}
    tasks = _task_scores(result.get("tasks") or {})
    drawn = [
        metric,
        *[TRAINING_SCORE] * (metric == SCORE),
        *map(score_in, tasks.order if tasks else ()),
    ]
    curves = read_curves(folder.metrics, drawn)
    if metric == SCORE:  # never the score of an earlier policy
        value = float(result["eval"]["return_mean"]) if result["eval"] else None
    else:
        value = last_value(curves[metric])
    if value is None or not math.isfinite(value):
        reason = f"it has no {metric}" if value is None else f"its {metric} is not finite"
        return LeftOut(str(folder.path), "finished", reason)

    video = folder.videos / f"step_{int(result['steps'])}.mp4"
    # Not through a link, which could put any of the reader's files into the page.
    shown = video if video.is_file() and video.resolve() == video else None
    starts = system, *system.get("resumes", ())
    code = "+".join(dict.fromkeys(str(start.get("code"))[:12] for start in starts))
    keys = flat(config) | {"seed": str(config["seed"])}
    # The seeds on which a study's winner was chosen would flatter it, so its others stand apart.
    study = re.fullmatch(r"(winner_)?trial_\d+/seed_\d+", "/".join(folder.path.parts[-2:]))
    role = {"study.seeds": "unused" if study[1] else "tuning"} if study else {}
    setting, columns = setting_of(config) | role, _columns(result)
    label = None if config["label"] is None else str(config["label"])
    later = any(start.get("sweep_code", "code") != "code" for start in starts)
    # A built-in dataset is recorded anew on each machine, and its id carries its version.
    dataset = system.get("dataset") if keys.get("dataset.name") != "demo" else None
    return Found(
        folder.path,
        keys | role,
        setting,
        value,
        curves,
        code,
        shown,
        columns,
        tasks,
        label,
        later,
        fingerprint=str(result.get("fingerprint") or "") or None,
        data=str(dataset["hash"]) if dataset else None,
        stopped=bool(result.get("stopped_by")),
    )


def score_in(variant: str) -> str:
    return f"eval/{variant}/return_mean"


def _task_scores(tasks: dict[str, Any]) -> TaskScores | None:
    if not tasks.get("matrix"):
        return None
    order, steps = tuple(map(str, tasks["order"])), list(map(int, tasks["steps"]))
    matrix = np.array(tasks["matrix"], float).reshape(len(steps), len(order))
    return TaskScores(order, steps, matrix.tolist())


def _columns(result: dict[str, Any]) -> dict[str, float]:
    tasks, evals = result.get("tasks") or {}, result.get("evals", {})
    columns = {f"evals.{name}": scores["return_mean"] for name, scores in evals.items()}
    columns |= {f"tasks.{name}": tasks.get(name) for name in ("forgetting", "zero_shot")}
    return {name: float(value) for name, value in columns.items() if value is not None}
