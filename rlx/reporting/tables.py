"""What the tables in the terminal, on the page and in LaTeX have in common."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from rlx.reporting.analysis import Analysis
from rlx.reporting.sections import Row
from rlx.reporting.statistics import Estimate
from rlx.util.config_keys import differing

STATISTICS = {"mean": "Mean", "median": "Median", "iqm": "IQM"}


class EnvLine(NamedTuple):
    """A line of the table of envs by methods."""

    env: str
    metric: str
    lower_is_better: bool
    iqms: list[Estimate | None]  # for each group
    bold: int | None  # the place of the one that the intervals show to be the best
    decimals: int


def env_lines(analysis: Analysis) -> list[EnvLine]:
    labels, lines = [group.label for group in analysis.groups], []
    for section in (*analysis.sections, *analysis.aggregates):
        iqms = {row.group: row.estimates["iqm"] for row in section.rows}
        lines.append(
            EnvLine(
                analysis.names.short(section.env),
                analysis.names.short(section.metric.name),
                section.metric.sign < 0,
                [iqms.get(label) for label in labels],
                None if (winner := section.winner) is None else labels.index(winner),
                _decimals(list(iqms.values()), digits=3),
            )
        )
    return lines


def interval(estimate: Estimate, decimals: int | None = None) -> str:
    """With about four digits, and as many decimals in the bounds as in the value."""
    if decimals is None:
        decimals = _decimals([estimate], digits=4)
    value, low, high = (f"{number or 0:z.{decimals}f}" for number in astuple(estimate))
    return value if estimate.low is None else f"{value} [{low}, {high}]"


def cells(row: Row, columns: Sequence[str]) -> list[str]:
    """The statistics of the score, and then `columns`."""
    more = [interval(row.columns[name]) if name in row.columns else "" for name in columns]
    return [*map(interval, row.estimates.values()), *more]


def unnamed_differences(analysis: Analysis) -> list[list[str]]:
    """For each setting, the keys in which settings differ and that its name leaves out."""
    settings = [group.setting for group in analysis.groups]
    keys = [key for key in differing(settings) if len({s[key] for s in settings if key in s}) > 1]
    rows = []
    for group in analysis.groups:
        label = analysis.names.full(group.label)
        named = f" {label}".replace("(", " ")  # a user's label has the keys in brackets
        own = [
            k for k in keys if k in group.setting and f" {k.removesuffix('.name')}=" not in named
        ]
        text = " ".join(f"{key}={group.setting[key]}" for key in own)
        rows += [
            [label, line]
            for line in textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
        ]
    return rows


def _decimals(estimates: Sequence[Estimate], digits: int) -> int:
    size = max(abs(number or 0) for estimate in estimates for number in astuple(estimate))
    return min(max(digits - 1 - math.floor(math.log10(size)), 0), 12) if size else 0
