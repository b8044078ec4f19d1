"""The comparison of the methods in one env, by one metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlx.reporting import statistics
from rlx.reporting.curves import Axis, Band, drawn_metric, mean_curve
from rlx.reporting.runs import Found, TaskScores, score_in
from rlx.reporting.statistics import Estimate, Scores

ALL_PAIRS_UP_TO = 8


class Metric(NamedTuple):
    name: str
    sign: int  # 1 if higher is better, and -1 if lower is


@dataclass(frozen=True)
class TaskCurves:
    mean: TaskScores  # over seeds
    curves: dict[str, Band | None]  # by variant


@dataclass(frozen=True)
class Row:
    group: str
    seeds: int
    estimates: dict[str, Estimate]
    scores: list[Scores]  # for each env
    folders: list[Path]
    curve: Band | None = None
    video: Path | None = None  # of the run nearest to the median
    columns: dict[str, Estimate] = field(default_factory=dict)  # means of `Found.columns`
    tasks: TaskCurves | None = None
    stopped: int = 0  # how many of its runs stopped early
    profile: Band | None = None  # over several envs


@dataclass(frozen=True)
class Section:
    env: str
    metric: Metric
    rows: list[Row]  # the best first
    curve_metric: str
    axis: Axis
    improvements: list[tuple[str, str, Estimate]]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.columns))

    @property
    def winner(self) -> str | None:
        """The group whose IQM's interval is clear of every other's, on the better side."""
        ends = []
        for row in self.rows:
            iqm = row.estimates["iqm"]
            if iqm.low is None or iqm.high is None:
                return None
            ends.append(sorted([self.metric.sign * iqm.low, self.metric.sign * iqm.high]))
        is_clear = len(ends) > 1 and all(ends[0][0] > best for _, best in ends[1:])
        return self.rows[0].group if is_clear else None


def env_section(
    env: str, runs: dict[str, list[Found]], metric: Metric, axis: Axis, extras: bool
) -> Section:
    """`runs` are by group. The `extras` do not depend on the metric: videos, columns and tasks."""
    drawn = drawn_metric([run for own in runs.values() for run in own], metric.name)
    rows = []
    for label, own in runs.items():
        scores = np.array([run.values[metric.name] for run in own])
        folders, stopped = [run.folder for run in own], sum(run.stopped for run in own)
        estimates, curve = statistics.summary([scores]), mean_curve(own, drawn, axis)
        row = Row(label, len(own), estimates, [scores], folders, curve, stopped=stopped)
        rows.append(_with_extras(row, own, axis) if extras else row)
    rows = ranked(rows, metric)
    return Section(env, metric, rows, drawn, axis, improvements(rows, metric))


def ranked(rows: Sequence[Row], metric: Metric) -> list[Row]:
    return sorted(rows, key=lambda row: -metric.sign * row.estimates["iqm"].value)


def improvements(rows: Sequence[Row], metric: Metric) -> list[tuple[str, str, Estimate]]:
    pairs = (
        combinations(rows, 2) if len(rows) <= ALL_PAIRS_UP_TO else [(rows[0], r) for r in rows[1:]]
    )
    signed = {row.group: [metric.sign * scores for scores in row.scores] for row in rows}
    return [
        (a.group, b.group, statistics.improvement(signed[a.group], signed[b.group]))
        for a, b in pairs
    ]


def _with_extras(row: Row, runs: list[Found], axis: Axis) -> Row:
    distances = abs(row.scores[0] - np.median(row.scores[0]))
    videos = (runs[number].video for number in np.argsort(distances, stable=True))
    columns = {
        name: statistics.summary([np.array([run.columns[name] for run in runs])])["mean"]
        for name in runs[0].columns
        if all(name in run.columns for run in runs)
    }
    video = next(filter(None, videos), None)
    return replace(row, video=video, columns=columns, tasks=_task_curves(runs, axis))


def _task_curves(runs: list[Found], axis: Axis) -> TaskCurves | None:
    """Only if the runs had the same tasks at the same steps."""
    each = [run.tasks for run in runs if run.tasks]
    if len(each) < len(runs) or len({(tasks.order, *tasks.steps) for tasks in each}) > 1:
        return None
    mean = replace(each[0], matrix=np.mean([tasks.matrix for tasks in each], 0).tolist())
    return TaskCurves(mean, {name: mean_curve(runs, score_in(name), axis) for name in mean.order})
