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
from rlx.util.metric_names import OWN, RATE, SCORE
from rlx.util.processes import shared_out

MOST_AGENTS = 4  # that get a column each
Curve = dict[int, float]


@dataclass(frozen=True)
class TaskScores:
    order: tuple[str, ...]
    steps: list[int]  # of the matrix's rows
    matrix: list[list[float]]


@dataclass(frozen=True)
class Found:
    """A finished run that has a value of at least one of the metrics."""

    folder: Path
    keys: Setting  # all of them
    setting: Setting
    values: dict[str, float]  # by metric
    curves: dict[str, Curve]
    code: str
    video: Path | None
    columns: dict[str, float]  # the scores of variants, agents and opponents, and of tasks
    tasks: TaskScores | None
    label: str | None
    later_code: bool  # than its sweep began with
    fingerprint: str | None
    data: str | None  # the hash of its dataset
    stopped: bool  # before its last step
    is_game: bool  # so that its score is against opponents
    hardware: str


@dataclass(frozen=True)
class LeftOut:
    folder: str
    status: str
    reason: str


def find(
    roots: Sequence[str], metrics: Sequence[str], clock: bool
) -> tuple[list[Found], list[LeftOut]]:
    """A run that lacks only some of the metrics is in both lists."""
    read = shared_out(partial(_read, metrics=metrics, clock=clock), run_folders(roots), least=50)
    if not read:
        raise ConfigError(f"There is no run under {', '.join(roots)}.")
    found = [run for run, _ in read if run]
    left_out = [each for _, lacks in read for each in lacks]
    finished = [RunFolder(run.folder) for run in left_out if run.status == "finished"]
    for metric in metrics:
        is_absent = finished and not any(metric in run.values for run in found)
        if is_absent and metric not in (names := logged_names(finished[0].metrics)):
            raise ConfigError(f"No run has --metric {metric}. {nearest(metric, names)}")
    return found, left_out


def without_repeats(runs: Sequence[Found]) -> tuple[list[Found], list[LeftOut]]:
    """A copy or an exact repeat of a run is no new sample, and would narrow the intervals."""
    firsts, repeats = dict[object, Found](), []
    for run in runs:
        policy = run.fingerprint or run.folder
        same = digest(run.setting), run.label, run.keys["seed"], policy, *run.values.items()
        if (first := firsts.setdefault(same, run)) is not run:
            repeats.append(LeftOut(str(run.folder), "finished", f"it repeats {first.folder}"))
    return list(firsts.values()), repeats


def _read(path: Path, metrics: Sequence[str], clock: bool) -> tuple[Found | None, list[LeftOut]]:
    folder = RunFolder(path)
    try:
        result = folder.read_result()
        if result["status"] != "finished":
            reason = result.get("error") or f"at step {result['steps']:,}"
            status = folder.status(result) if result["status"] == "running" else result["status"]
            return None, [LeftOut(str(folder.path), status, str(reason))]
        return _finished(folder, result, metrics, clock)
    except DataError as error:
        return None, [LeftOut(str(folder.path), "unreadable", str(error))]
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"its record is not as rlx writes one ({type(error).__name__}: {error})"
        return None, [LeftOut(str(folder.path), "unreadable", reason)]


def _finished(
    folder: RunFolder, result: dict[str, Any], metrics: Sequence[str], clock: bool
) -> tuple[Found | None, list[LeftOut]]:
    config, system = folder.read_config(), folder.read_record(folder.system) or {}
    tasks = _task_scores(result.get("tasks") or {})
    is_game = config["agents"]["game"] is True
    drawn = [name for metric in metrics for name in curve_metrics(metric, is_game)]
    drawn += [*map(score_in, tasks.order if tasks else ()), *[RATE] * clock]
    curves = read_curves(folder.metrics, drawn)
    values, lacks = {}, []
    for metric in metrics:
        if metric == SCORE:  # never the score of an earlier policy
            value = float(result["eval"]["return_mean"]) if result["eval"] else None
        else:
            value = last_value(curves[metric])
        if value is None or not math.isfinite(value):
            reason = f"it has no {metric}" if value is None else f"its {metric} is not finite"
            lacks.append(LeftOut(str(folder.path), "finished", reason))
        else:
            values[metric] = value
    if not values:
        return None, lacks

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
    found = Found(
        folder.path,
        keys | role,
        setting,
        values,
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
        is_game=is_game,
        hardware=_hardware(system, keys),
    )
    return found, lacks


def curve_metrics(metric: str, is_game: bool) -> list[str]:
    """The metric, then its counterpart in training, for runs that were evaluated only once.

    A game's training is against other opponents than its score, so it is no counterpart.
    """
    section, _, name = metric.partition("/")
    if is_game or section != "eval":
        return [metric]
    if metric == SCORE:
        return [metric, "train/return"]
    return [metric] if name in OWN["eval"] else [metric, f"train/{name}"]


def _hardware(system: dict[str, Any], keys: Setting) -> str:
    if keys.get("device.name", "cpu") != "cpu":
        return str((system.get("accelerator") or {}).get("name", keys["device.name"]))
    return str((system.get("cpu") or {}).get("model", "an unknown processor"))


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
    agents, against = ((result["eval"] or {}).get(key, {}) for key in ("agents", "against"))
    if len(agents) <= MOST_AGENTS:
        columns |= {f"agents.{name}": own["return_mean"] for name, own in agents.items()}
    columns |= {f"against.{name}": own["return_mean"] for name, own in against.items()}
    return {name: float(value) for name, value in columns.items() if value is not None}
