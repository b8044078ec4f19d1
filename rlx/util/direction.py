"""Whether more or less of a metric is better."""

import re
from typing import Literal

LOWEST = re.compile(r"loss/.+|validation/loss|train/td_error")
HIGHEST = re.compile(
    r"train/return|eval/(.+/)?return_mean|eval/(normalized_score|value)|(train|validation)/accuracy"
)


def best_is(metric: str) -> Literal["highest", "lowest"] | None:
    """None unless rlx itself defines the metric. A user's name says nothing of its meaning."""
    if LOWEST.fullmatch(metric):
        return "lowest"
    return "highest" if HIGHEST.fullmatch(metric) else None
