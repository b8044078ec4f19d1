"""What happens between a run's tasks, and the scores that it leaves."""

import math
from itertools import pairwise
from typing import Any

from rlx.envs.tasks.variants import Stage
from rlx.evaluation.scored_envs import Scores
from rlx.evaluation.transfer import transfer_metrics
from rlx.networks.policy import refresh_copies
from rlx.run.addons import Addons
from rlx.run.experience.online import Online
from rlx.run.parts import Parts
from rlx.spec.tree import Array
from rlx.util.progress import notice


class Boundaries:
    """The first is at step 0."""

    def __init__(
        self, parts: Parts, stages: list[Stage], experience: Online, addons: Addons
    ) -> None:
        self._tasks, self._experience, self._addons = parts.tasks, experience, addons
        self._algorithm, self._starts = experience.algorithm, [stage.start for stage in stages]
        self._crossed: list[int] = []  # the steps at which the boundaries so far were met
        self._matrix: list[list[float]] = []
        self._tell_of_idle_tasks(parts.steps, parts.rollout_share)

    @property
    def next_start(self) -> float:
        return [*self._starts, math.inf][len(self._crossed)]

    @property
    def returns(self) -> Array:
        """The sum and count of each task's training returns."""
        return self._experience.returns

    def due(self, step: int) -> bool:
        return step >= self.next_start

    def cross(self, step: int, scores: Scores | None) -> None:
        self._matrix.append(self._row(scores))
        if self._crossed:
            before = [weight.clone() for weight in self._algorithm.parameters()]
            for addon in self._addons:
                addon.end_task()
            if not all(
                a.equal(b) for a, b in zip(before, self._algorithm.parameters(), strict=True)
            ):
                refresh_copies(self._algorithm)
                self._algorithm.weights_changed()
            self._experience.next_task(step)
        self._crossed.append(step)
        self._addons.add_terms(tasks_ended=len(self._crossed) - 1)

    def result(
        self, step: int, scores: Scores | None, stopped: bool, returns: Array
    ) -> dict[str, Any]:
        """The `tasks` object of `result.json`."""
        rows = [*self._matrix, self._row(scores)]
        matrix = rows if all(rows) else []  # evaluation may have been off for part of the run
        is_whole_sequence = self._tasks.in_turn and len(rows) > len(self._starts) and not stopped
        return {
            "order": self._tasks.order,
            "steps": [*self._crossed, step],
            "matrix": matrix or None,
            **transfer_metrics(matrix, is_whole_sequence),
            "online": [total / count if count else None for total, count in returns.tolist()],
        }

    def state_dict(self) -> dict[str, Any]:
        return {"crossed": self._crossed, "matrix": self._matrix}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._crossed, self._matrix = state["crossed"], state["matrix"]
        self._addons.add_terms(tasks_ended=len(self._crossed[1:]))

    def _tell_of_idle_tasks(self, steps: int, share: int) -> None:
        cadence, spans = self._algorithm.cadence, pairwise([*self._starts, steps])
        for name, (start, end) in zip(self._tasks.order, spans, strict=False):
            waits = 0 if self._tasks.keep_replay else cadence.start - 1
            if start < end and not cadence.calls((start + max(waits, 0)) // share, end // share):
                notice(f"The task {name} gets no update in its {end - start} steps. Give it more.")

    def _row(self, scores: Scores | None) -> list[float]:
        return (
            [scores.evals[name]["return_mean"] for name in self._tasks.order]
            if scores and scores.eval
            else []
        )
