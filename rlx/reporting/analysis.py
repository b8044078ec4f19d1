"""From groups of runs to a report's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from rlx.errors import ConfigError
from rlx.reporting import statistics
from rlx.reporting.groups import Group, doubts, grouped
from rlx.reporting.references import References, reference_of
from rlx.reporting.runs import Found, LeftOut, TaskScores, find, score_in, without_repeats
from rlx.reporting.statistics import Estimate, Scores

AGGREGATE = "all envs (normalised)"
CURVE_POINTS = 100
ALL_PAIRS_UP_TO = 8


@dataclass(frozen=True)
class Band:
    steps: Scores
    mean: Scores
    low: Scores
    high: Scores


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


@dataclass(frozen=True)
class Section:
    """One env, or the aggregate over envs."""

    env: str
    rows: list[Row]  # the best first
    improvements: list[tuple[str, str, Estimate]]
    curve_metric: str = ""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.columns))


@dataclass(frozen=True)
class Report:
    metric: str
    sections: list[Section]
    groups: list[Group]
    left_out: list[LeftOut]
    warnings: list[str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for section in self.sections for name in section.columns))


def analyse(
    roots: Sequence[str],
    metric: str,
    group_by: Sequence[str],
    references: References | None,
    best: str | None,
) -> Report:
    """`best` is "highest" or "lowest". An unknown metric is named before that is asked for."""
    runs, left_out = find(roots, metric)
    if best is None:
        raise ConfigError(
            f"rlx cannot tell whether more or less {metric} is better. "
            "Add --maximize or --minimize."
        )
    runs, repeats = without_repeats(runs)
    groups, sign = grouped(runs, group_by), -1 if best == "lowest" else 1
    warnings, sections = list(doubts(groups)), []
    envs = sorted({env for group in groups for env in group.runs})
    for env in envs:
        cells = {group.label: group.runs[env] for group in groups if env in group.runs}
        shown = _curve_metric([run for held in cells.values() for run in held], metric)
        rows = [_row(label, held, shown) for label, held in cells.items()]
        sections.append(_section(env, rows, sign, shown))

    if references is not None:
        whole = [group for group in groups if len(group.runs) == len(envs)]
        if lacking := [group.label for group in groups if len(group.runs) < len(envs)]:
            warnings.append(
                f"The aggregate leaves out what did not run on every env: {'; '.join(lacking)}. "
                "To pool settings, use --group-by."
            )
        bounds = {env: reference_of(env, references) for env in envs}
        if whole:
            sections.insert(0, _section(AGGREGATE, [_aggregate(g, bounds) for g in whole], sign))
    if stopped := sum(run.stopped for run in runs):
        warnings.append(
            f"{stopped} of {len(runs)} runs stopped early. Each counts with its last score, and "
            "its curve holds its last value until the others of its setting end."
        )
    if left_out:
        count = f"{len(left_out)} of {len(left_out) + len(runs)}"
        warnings.insert(0, f"{count} runs are in no average. The rest may give too good a picture.")
    return Report(metric, sections, groups, left_out + repeats, warnings)


def _row(label: str, runs: list[Found], curve_metric: str) -> Row:
    scores = np.array([run.value for run in runs])
    filmed = [run for run in runs if run.video]
    typical = min(filmed, key=lambda run: abs(run.value - np.median(scores)), default=None)
    return Row(
        label,
        len(runs),
        statistics.summary([scores]),
        [scores],
        [run.folder for run in runs],
        _band(runs, curve_metric),
        typical.video if typical else None,
        {
            name: statistics.summary([np.array([run.columns[name] for run in runs])])["mean"]
            for name in runs[0].columns
            if all(name in run.columns for run in runs)
        },
        _task_curves(runs),
        sum(run.stopped for run in runs),
    )


def _task_curves(runs: list[Found]) -> TaskCurves | None:
    """Only if the runs had the same tasks at the same steps."""
    each = [run.tasks for run in runs if run.tasks]
    if len(each) < len(runs) or len({(tasks.order, *tasks.steps) for tasks in each}) > 1:
        return None
    mean = replace(each[0], matrix=np.mean([tasks.matrix for tasks in each], 0).tolist())
    curves = {name: _band(runs, score_in(name)) for name in mean.order}
    return TaskCurves(mean, curves)


def _aggregate(group: Group, bounds: References) -> Row:
    scores = [
        (np.array([run.value for run in group.runs[env]]) - low) / (high - low)
        for env, (low, high) in bounds.items()
    ]
    folders = [run.folder for env in bounds for run in group.runs[env]]
    stopped = sum(run.stopped for env in bounds for run in group.runs[env])
    seeds, estimates = min(map(len, scores)), statistics.summary(scores)
    return Row(group.label, seeds, estimates, scores, folders, stopped=stopped)


def _section(env: str, rows: list[Row], sign: int, curve_metric: str = "") -> Section:
    rows = sorted(rows, key=lambda row: -sign * row.estimates["iqm"].value)
    pairs = (
        combinations(rows, 2) if len(rows) <= ALL_PAIRS_UP_TO else [(rows[0], r) for r in rows[1:]]
    )
    improvements = [
        (a.group, b.group, statistics.improvement(*([sign * s for s in r.scores] for r in (a, b))))
        for a, b in pairs
    ]
    return Section(env, rows, improvements, curve_metric)


def _curve_metric(runs: list[Found], metric: str) -> str:
    """Without `eval.every` a run is scored once, and its training episodes give the curve."""
    drawable = [name for name in runs[0].curves if all(len(r.curves[name]) > 1 for r in runs)]
    return next(iter(drawable), metric)


def _band(runs: list[Found], metric: str) -> Band | None:
    """Over the steps that every run covers, so that each point is a mean of all of them.

    A run that stopped early covers the later ones with its last value.
    """
    curves = [run.curves[metric] for run in runs]
    points = [np.array(sorted(curve.items()), float).reshape(-1, 2) for curve in curves]
    points = [rows[np.isfinite(rows[:, 1])] for rows in points]
    if not all(map(len, points)):
        return None
    ends = [rows[-1, 0] for rows, run in zip(points, runs, strict=True) if not run.stopped]
    first, last = max(rows[0, 0] for rows in points), min(ends, default=np.inf)
    steps = np.unique(np.concatenate([rows[:, 0] for rows in points]))
    steps = steps[(first <= steps) & (steps <= last)]
    if not len(steps):
        return None
    values = np.stack([np.interp(steps, *rows.T) for rows in points])
    if len(steps) > CURVE_POINTS:  # means of neighbours, so that no value is skipped
        starts = np.linspace(0, len(steps), CURVE_POINTS, endpoint=False).astype(int)
        sizes = np.diff(starts, append=len(steps))
        steps, values = (np.add.reduceat(x, starts, -1) / sizes for x in (steps, values))
    return Band(steps, *statistics.band(values))
