"""Bringing several runs' learning curves onto the same steps, or the same seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlx.reporting import statistics
from rlx.reporting.runs import Curve, Found, curve_metrics
from rlx.reporting.statistics import Scores
from rlx.util.metric_names import RATE

Axis = Literal["step", "seconds", "progress"]
"""`progress` goes from 0 to 1 in each env."""
MOST_POINTS = 100


@dataclass(frozen=True)
class Band:
    x: Scores
    value: Scores
    low: Scores
    high: Scores


def drawn_metric(runs: Sequence[Found], metric: str) -> str:
    """Without `eval.every` a run is scored once, and its training episodes give the curve."""
    names = curve_metrics(metric, any(run.is_game for run in runs))
    return next((name for name in names if all(len(run.curves[name]) > 1 for run in runs)), metric)


def mean_curve(runs: Sequence[Found], metric: str, axis: Axis) -> Band | None:
    found = aligned([points_of(run, metric, axis) for run in runs], held(runs, axis), MOST_POINTS)
    return found and Band(found[0], *statistics.band(found[1]))


def points_of(run: Found, metric: str, axis: Axis) -> Scores:
    """Rows of x and a finite value."""
    points = _finite(run.curves[metric])
    if axis == "seconds":
        # Each logged rate is of the steps since the row before, so the rates give the clock.
        rates = _finite(run.curves[RATE])
        steps, rates = rates[rates[:, 1] > 0].T
        if not len(steps):
            return points[:0]
        seconds = np.cumsum(np.diff(steps, prepend=0) / rates)
        points[:, 0] = np.interp(points[:, 0], [0, *steps], [0, *seconds])
    return points


def held(runs: Sequence[Found], axis: Axis) -> list[bool]:
    """Which runs keep their last value until the others end. By the clock, no two end together."""
    return [run.stopped or axis == "seconds" for run in runs]


def aligned(
    curves: Sequence[Scores], holds: Sequence[bool], most: int
) -> tuple[Scores, Scores] | None:
    """The x that every curve covers, and their values there, so that each point is of all runs."""
    if not all(map(len, curves)):
        return None
    ends = [points[-1, 0] for points, is_held in zip(curves, holds, strict=True) if not is_held]
    first, last = max(points[0, 0] for points in curves), min(ends, default=np.inf)
    x = np.unique(np.concatenate([points[:, 0] for points in curves]))
    x = x[(first <= x) & (x <= last)]
    if not len(x):
        return None
    values = np.stack([np.interp(x, *points.T) for points in curves])
    if len(x) > most:  # means of neighbours, so that no value is skipped
        starts = np.linspace(0, len(x), most, endpoint=False).astype(int)
        sizes = np.diff(starts, append=len(x))
        x, values = (np.add.reduceat(each, starts, -1) / sizes for each in (x, values))
    return x, values


def _finite(curve: Curve) -> Scores:
    points = np.array(sorted(curve.items()), float).reshape(-1, 2)
    finite: Scores = points[np.isfinite(points[:, 1])]
    return finite
