"""The names of rlx's own metrics, and what is known of them. Of any other name, nothing is."""

import re
from typing import Literal

Direction = Literal["highest", "lowest"]

SCORE, RATE = "eval/return_mean", "time/steps_per_second"
OWN = {
    "train": {
        *("return", "length", "entropy", "kl", "clip_fraction", "explained_variance", "lr"),
        *("q", "td_error", "epsilon", "temperature", "weight"),
    },
    "eval": {
        *("return_mean", "return_std", "length_mean", "normalized_score"),
        *("value", "unsupported", "win_rate", "draw_rate", "loss_rate"),
    },
}
BEST: dict[Direction, re.Pattern[str]] = {
    "lowest": re.compile(
        r"loss/.+|validation/loss(/.+)?|train/td_error|eval/unsupported|eval/(.+/)?loss_rate"
    ),
    # Gymnasium's envs report success under these two names.
    "highest": re.compile(
        r"eval/([^/]+/)?(normalized_score|(is_)?success(:\w+)?)|eval/(.+/)?(return_mean|win_rate)"
        r"|eval/value"
        r"|train/(return|accuracy|explained_variance|(is_)?success(:\w+)?)|validation/accuracy"
    ),
}


def info_metric(section: str, key: str) -> str:
    """The name under `section/` of an entry of an env's info."""
    return f"info.{key}" if key in OWN[section] else key


def direction_of(metric: str) -> Direction | None:
    """Which value is the best, if rlx knows what the metric means."""
    return next((best for best, names in BEST.items() if names.fullmatch(metric)), None)
