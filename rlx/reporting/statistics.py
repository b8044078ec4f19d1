"""Estimates with stratified bootstrap intervals: Agarwal et al. (2021), arXiv:2108.13264.

Scores come as one array of seeds for each env. Seeds are resampled within each env.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
RESAMPLES = 2000
TAIL = RESAMPLES // 40  # on each side of a 95% interval


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None with one seed, which says nothing of the spread
    high: float | None


def interquartile_mean(scores: Scores) -> Scores:
    """Along the last axis, without the lowest and highest quarter, rounded down."""
    cut = scores.shape[-1] // 4
    middle: Scores = np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(-1)
    return middle


def summary(envs: Sequence[Scores]) -> dict[str, Estimate]:
    """Over several envs, mean and median are of the envs' means, and the IQM of all runs."""
    drawn = [np.sort(scores)[_draws(len(scores), env)] for env, scores in enumerate(envs)]
    means = np.stack([scores.mean(-1) for scores in drawn], -1)
    statistics = {
        "mean": means.mean(-1),
        "median": np.median(means if len(envs) > 1 else drawn[0], axis=-1),
        "iqm": interquartile_mean(np.concatenate(drawn, -1)),
    }
    return {name: _estimate(values, _varies(envs)) for name, values in statistics.items()}


def improvement(ours: Sequence[Scores], theirs: Sequence[Scores]) -> Estimate:
    """The chance that a run of ours scores above one of theirs, with a tie as half: section 4.3."""
    chances = []
    for env, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        wins = (np.sign(np.sort(x)[:, None] - np.sort(y)) + 1) / 2
        chances.append((_shares(len(x), 2 * env) @ wins * _shares(len(y), 2 * env + 1)).sum(1))
    return _estimate(np.mean(chances, 0), _varies(ours) and _varies(theirs))


def band(curves: Scores) -> tuple[Scores, Scores, Scores]:
    """The mean of curves (seeds, points), and its interval at each point."""
    return curves.mean(0), *_interval(curves.T @ _shares(len(curves), 0)[1:].T)


def iqm_band(envs: Sequence[Scores]) -> tuple[Scores, Scores, Scores]:
    """The IQM of all envs' curves (seeds, points), and its interval at each point."""
    starts = np.cumsum([0, *map(len, envs)])
    draws = np.concatenate([starts[n] + _draws(len(env), n) for n, env in enumerate(envs)], 1)
    iqms = np.stack([interquartile_mean(point[draws]) for point in np.concatenate(envs).T])
    return iqms[:, 0], *_interval(iqms[:, 1:])


def profile(envs: Sequence[Scores], thresholds: Scores) -> tuple[Scores, Scores, Scores]:
    """The fraction of runs above each threshold, with every env weighted alike: section 4.2."""
    above = sum(
        (np.sort(scores) > thresholds[:, None]) @ _shares(len(scores), env).T
        for env, scores in enumerate(envs)
    ) / np.float64(len(envs))
    fractions = np.clip(above, 0, 1)  # the shares add up to 1 only within rounding
    return fractions[:, 0], *_interval(fractions[:, 1:])


@cache
def _draws(seeds: int, stream: int) -> NDArray[np.int64]:
    """Indices (1 + RESAMPLES, seeds). The first row is the sample itself."""
    draws = np.random.default_rng([seeds, stream]).integers(seeds, size=(1 + RESAMPLES, seeds))
    draws[0] = np.arange(seeds)
    return draws


@cache
def _shares(seeds: int, stream: int) -> Scores:
    """The weight that each seed has in each row of `_draws`."""
    shares = np.zeros((1 + RESAMPLES, seeds))
    np.add.at(shares, (np.arange(1 + RESAMPLES)[:, None], _draws(seeds, stream)), 1)
    return shares / seeds


def _interval(resampled: Scores) -> tuple[Scores, Scores]:
    """Along the last axis. Sorting is several times as fast as `np.quantile`."""
    ordered = np.sort(resampled)
    return ordered[..., TAIL], ordered[..., -1 - TAIL]


def _varies(envs: Sequence[Scores]) -> bool:
    return any(len(scores) > 1 for scores in envs)


def _estimate(values: Scores, varies: bool) -> Estimate:
    low, high = map(float, _interval(values[1:])) if varies else (None, None)
    return Estimate(float(values[0]), low, high)
