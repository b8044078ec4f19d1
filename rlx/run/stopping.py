"""Ending a run before its last step: by a metric, by the clock, or as an add-on asks."""

import math
import time
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from rlx.errors import ConfigError, nearest
from rlx.ranges import Count, Positive
from rlx.util.config_keys import within
from rlx.util.metric_names import Direction, direction_of
from rlx.util.progress import notice


@dataclass(frozen=True)
class StopSettings:
    metric: str
    above: float | None
    below: float | None
    patience: Count | None
    best_is: Direction | None
    minutes: Positive | None

    @property
    def watches(self) -> bool:
        return (self.above, self.below, self.patience) != (None, None, None)

    def require_sound(self, evaluated: list[str], every: int | None) -> None:
        """`evaluated` are the names that evaluation logs."""
        metric = f"stop.metric={self.metric}"
        if self.watches and self.metric.startswith("eval/"):
            if not within(self.metric, *evaluated):
                hint = nearest(self.metric, evaluated) if evaluated else "Nothing is."
                raise ConfigError(f"{metric} is not evaluated in this run. {hint}")
            if every is None:
                raise ConfigError(f"{metric} is evaluated only at the end. Add eval.every=STEPS.")
        if self.patience and not (self.best_is or direction_of(self.metric)):
            raise ConfigError(
                f"rlx cannot tell which value of {metric} is the best. Add stop.best_is=highest or "
                "stop.best_is=lowest."
            )
        if self.above is not None and self.below is not None and self.above <= self.below:
            raise ConfigError("stop.above must be more than stop.below, or any value would do.")


class Stopping:
    """The reason follows from the state and the settings, so a resume with others can go on."""

    def __init__(self, settings: StopSettings) -> None:
        self._settings = settings
        self._sign = -1 if (settings.best_is or direction_of(settings.metric)) == "lowest" else 1
        self._latest, self._best, self._waited = math.nan, -math.inf, 0
        self._asked: str | None = None
        self._logged: set[str] = set()
        self._earlier_seconds = self._began = 0.0

    def start(self) -> None:
        self._began = time.monotonic()

    @property
    def asked(self) -> str | None:
        return self._asked

    def ask(self, reason: str) -> None:
        self._asked = self._asked or reason

    def note(self, row: dict[str, Any]) -> None:
        settings, new = self._settings, row.keys() - self._logged
        self._logged.update(new)
        is_awaited = settings.watches and settings.metric not in self._logged
        if is_awaited and (near := get_close_matches(settings.metric, new, 1, 0.9)):
            notice(
                f"stop.metric={settings.metric} has not been logged so far. Did you mean {near[0]}?"
            )
        if self._settings.metric in row:
            self._latest = float(row[self._settings.metric])
            is_better = self._sign * self._latest > self._best
            self._best = self._sign * self._latest if is_better else self._best
            self._waited = 0 if is_better else self._waited + 1

    def reason(self) -> str | None:
        settings = self._settings
        if self._asked:
            return self._asked
        if settings.above is not None and self._latest >= settings.above:
            return f"stop.above={settings.above:g}: {settings.metric} was {self._latest:.5g}"
        if settings.below is not None and self._latest <= settings.below:
            return f"stop.below={settings.below:g}: {settings.metric} was {self._latest:.5g}"
        if settings.patience is not None and self._waited >= settings.patience:
            best = self._sign * self._best
            return f"stop.patience={settings.patience}: {settings.metric} did not beat {best:.5g}"
        if settings.minutes is not None and self._seconds() >= 60 * settings.minutes:
            return f"stop.minutes={settings.minutes:g}"
        return None

    def tell_if_absent(self) -> None:
        metric = self._settings.metric
        if self._settings.watches and math.isnan(self._latest) and metric not in self._logged:
            notice(f"stop.metric={metric} was never logged. {nearest(metric, self._logged)}")

    def state_dict(self) -> dict[str, Any]:
        return {
            "of": [self._settings.metric, self._sign],
            "values": [self._latest, self._best, self._waited],
            "asked": self._asked,
            "seconds": self._seconds(),
        }

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        if state is not None:
            self._asked, self._earlier_seconds = state["asked"], state["seconds"]
            if state["of"] == [self._settings.metric, self._sign]:
                self._latest, self._best, self._waited = state["values"]

    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._began
