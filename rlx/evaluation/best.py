"""The best policy so far, by `checkpoint.best_by`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from rlx.errors import ConfigError, nearest
from rlx.evaluation.evaluator import Evaluator
from rlx.util.config_keys import within
from rlx.util.metric_names import SCORE, direction_of
from rlx.util.progress import notice


class BestPolicy:
    def __init__(self, metric: str | None, best_is: str | None, evaluator: Evaluator) -> None:
        self.metric, self._is_asked_for = metric or SCORE, metric is not None
        self.record: dict[str, Any] | None = None  # as `result.json` has it
        self._to_beat, self._after = -math.inf, -1  # a signed value, and a step
        self._logged: set[str] = set()
        known = evaluator.metrics()
        if metric and metric.startswith("eval/") and not within(metric, *known):
            hint = nearest(metric, known) if known else "It has no env. Add eval.offline=true."
            raise ConfigError(f"checkpoint.best_by={metric} is not evaluated in this run. {hint}")
        self._sign = -1 if (best_is or direction_of(self.metric)) == "lowest" else 1

    def is_beaten_by(self, row: dict[str, Any]) -> bool:
        """If so, it has noted the row."""
        self._logged.update(row)
        if not math.isfinite(value := row.get(self.metric, math.nan)):
            return False
        if self._sign * value <= self._to_beat or row["step"] <= self._after:
            return False
        self._to_beat = self._sign * value
        self.record = {"step": row["step"], "return_mean": row.get(SCORE)}
        self.record |= {"metric": self.metric, "value": value} if self._is_asked_for else {}
        return True

    def take_up(
        self, saved: dict[str, Any], step: int, logged: Callable[[str], Mapping[int, float]]
    ) -> None:
        """`saved` is the content of `best.pt`, for a resume at `step`.

        If another metric chose it, it stays until a policy that is trained from now on beats what
        it logged for the new one.
        """
        self.record = {
            k: saved[k] for k in ("step", "return_mean", "metric", "value") if k in saved
        }
        value = saved.get("value", saved["return_mean"])
        if saved.get("metric", SCORE) != self.metric:
            value, self._after = logged(self.metric).get(saved["step"], math.nan), step
        self._to_beat = self._sign * value if math.isfinite(value) else -math.inf

    def tell_if_absent(self) -> None:
        if self._is_asked_for and self.record is None:
            notice(
                f"checkpoint.best_by={self.metric} was never logged, so no best policy is kept. "
                f"{nearest(self.metric, self._logged)}"
            )
