"""The comparison over all envs: normalised scores, their IQM curve and performance profiles."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlx.reporting import statistics
from rlx.reporting.curves import Axis, Band, aligned, drawn_metric, held, points_of
from rlx.reporting.references import References, reference_of
from rlx.reporting.runs import Found
from rlx.reporting.sections import Metric, Row, Section, improvements, ranked
from rlx.reporting.statistics import Scores

Scale = Literal["references", "min-max", "none"]
ByEnv = dict[str, list[Found]]
TITLES: dict[Scale, str] = {
    "references": "all envs (normalised)",
    "min-max": "all envs (min-max)",
    "none": "all envs",
}
# These mean the same in every env.
COMMON_SCALE = re.compile(
    r"(eval|train)/(.+/)?(normalized_score|(is_)?success(:\w+)?|(win|draw|loss)_rate)"
    r"|(train|validation)/accuracy"
)
CURVE_POINTS, THRESHOLDS = 50, 201
SAME_LENGTH = 1.05  # runs end on a whole rollout, so equal budgets give slightly different ends


@dataclass(frozen=True)
class Aggregate(Section):
    scale: Scale
    bounds: References  # for each env, the values that count as 0 and 1


def aggregate(
    groups: dict[str, ByEnv], metric: Metric, axis: Axis, references: References | None
) -> Aggregate:
    """Every group has runs in every env."""
    envs = sorted(next(iter(groups.values())))
    pooled = {env: [run for group in groups.values() for run in group[env]] for env in envs}
    drawn = drawn_metric([run for runs in pooled.values() for run in runs], metric.name)
    scale: Scale
    if references is not None:
        scale, bounds = "references", {env: reference_of(env, references) for env in envs}
    elif COMMON_SCALE.fullmatch(metric.name):
        scale, bounds = "none", dict.fromkeys(envs, (0.0, 1.0))
    else:
        scale, bounds = "min-max", {env: _extremes(pooled[env], metric, drawn) for env in envs}

    lengths = {
        env: max(max(run.curves[drawn], default=1) for run in runs) or 1
        for env, runs in pooled.items()
    }
    if axis == "step" and max(lengths.values()) > SAME_LENGTH * min(lengths.values()):
        axis = "progress"
    else:
        lengths = dict.fromkeys(envs, 1)

    scores = {
        label: [
            _normalised(np.array([run.values[metric.name] for run in group[env]]), *bounds[env])
            for env in envs
        ]
        for label, group in groups.items()
    }
    thresholds = _thresholds(np.concatenate([each for own in scores.values() for each in own]))
    rows = []
    for label, own in scores.items():
        runs = [run for env in envs for run in groups[label][env]]
        fractions = statistics.profile([metric.sign * x for x in own], metric.sign * thresholds)
        rows.append(
            Row(
                label,
                min(map(len, own)),
                statistics.summary(own),
                own,
                [run.folder for run in runs],
                _iqm_curve(groups[label], drawn, axis, bounds, lengths),
                stopped=sum(run.stopped for run in runs),
                profile=Band(thresholds, *fractions),
            )
        )
    rows = ranked(rows, metric)
    chances = improvements(rows, metric)
    return Aggregate(TITLES[scale], metric, rows, drawn, axis, chances, scale, bounds)


def _extremes(runs: list[Found], metric: Metric, drawn: str) -> tuple[float, float]:
    """The best final score, and the worst value ever, which stands for an untrained policy."""
    finals = [metric.sign * run.values[metric.name] for run in runs]
    logged = np.concatenate([metric.sign * points_of(run, drawn, "step")[:, 1] for run in runs])
    low, high = sorted([metric.sign * max(finals), metric.sign * logged.min(initial=min(finals))])
    return float(low), float(high if high > low else low + 1)


def _normalised(values: Scores, low: float, high: float) -> Scores:
    return (values - low) / (high - low)


def _thresholds(scores: Scores) -> Scores:
    """A little beyond all scores, so that each profile goes from all runs to none."""
    margin = 0.02 * (np.ptp(scores) or 1)
    return np.linspace(scores.min() - margin, scores.max() + margin, THRESHOLDS)


def _iqm_curve(
    group: ByEnv, metric: str, axis: Axis, bounds: References, lengths: dict[str, int]
) -> Band | None:
    curves, holds = [], []
    for env, (low, high) in bounds.items():
        holds += held(group[env], axis)
        for run in group[env]:
            x, values = points_of(run, metric, axis).T
            curves.append(np.stack([x / lengths[env], _normalised(values, low, high)], 1))
    if (found := aligned(curves, holds, CURVE_POINTS)) is None:
        return None
    starts = np.cumsum([len(group[env]) for env in bounds])[:-1]
    return Band(found[0], *statistics.iqm_band(np.split(found[1], starts)))
