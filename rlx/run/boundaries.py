"""What happens between a run's tasks, and the scores that it leaves."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from rlx.algorithms import Algorithm, Scalars
from rlx.continual import Setup
from rlx.envs.tasks.variants import Stage
from rlx.evaluation.scored_envs import Scores
from rlx.evaluation.transfer import transfer_metrics
from rlx.networks.policy import refresh_copies
from rlx.reproducibility.streams import stream
from rlx.run.algorithm import learners_of
from rlx.run.experience.online import Online
from rlx.run.parts import Parts
from rlx.store.tensor_files import storable
from rlx.util.progress import notice


class Boundaries:
    """The first is at step 0. `algorithm_of` builds the run's algorithm from a seed."""

    def __init__(
        self,
        parts: Parts,
        stages: list[Stage],
        experience: Online,
        algorithm_of: Callable[[int], Algorithm],
    ) -> None:
        self._tasks, self._experience = parts.tasks, experience
        self._algorithm, self._starts = experience.algorithm, [stage.start for stage in stages]
        self._rng = rng = stream(parts.seed, "continual")
        self._crossed: list[int] = []  # the steps at which the boundaries so far were met
        self._matrix: list[list[float]] = []
        sample = partial(experience.steps_of_task, rng=rng)
        setup = Setup(self._algorithm, rng, sample, lambda: algorithm_of(int(rng.integers(2**63))))
        self.method = parts.continual(setup).to(parts.device.torch)
        self._tell_of_idle_tasks(parts.steps)

    def due(self, step: int) -> bool:
        return len(self._crossed) < len(self._starts) and step >= self._starts[len(self._crossed)]

    def cross(self, step: int, scores: Scores | None) -> None:
        self._matrix.append(self._row(scores))
        if self._crossed:
            before = [weight.clone() for weight in self._algorithm.parameters()]
            self.method.end_task()
            if not all(
                a.equal(b) for a, b in zip(before, self._algorithm.parameters(), strict=True)
            ):
                refresh_copies(self._algorithm)
                self._algorithm.weights_changed()
            self._experience.next_task(step)
        self._crossed.append(step)
        self._add_penalty()

    def rehearse(self) -> Scalars:
        """For `rlx check`: calls the method as the second task would."""
        self.method.end_task()
        storable(self.state_dict())
        if not self.method.has_penalty:
            return {}
        self.method.before_step()
        return {"loss/continual": self.method.penalty().detach()}

    def result(self, step: int, scores: Scores | None) -> dict[str, Any]:
        """The `tasks` object of `result.json`."""
        rows = [*self._matrix, self._row(scores)]
        matrix = rows if all(rows) else []  # evaluation may have been off for part of the run
        is_whole_sequence = self._tasks.in_turn and len(rows) > len(self._starts)
        returns = self._experience.returns.tolist()
        return {
            "order": self._tasks.order,
            "steps": [*self._crossed, step],
            "matrix": matrix or None,
            **transfer_metrics(matrix, is_whole_sequence),
            "online": [total / count if count else None for total, count in returns],
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "crossed": self._crossed,
            "matrix": self._matrix,
            "rng": self._rng.bit_generator.state,
            "method": self.method.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._crossed, self._matrix = state["crossed"], state["matrix"]
        self._rng.bit_generator.state = state["rng"]
        self.method.load_state_dict(state["method"])
        self._add_penalty()

    def _tell_of_idle_tasks(self, steps: int) -> None:
        cadence, spans = self._algorithm.cadence, pairwise([*self._starts, steps])
        for name, (start, end) in zip(self._tasks.order, spans, strict=False):
            waits = 0 if self._tasks.keep_replay else cadence.start - 1
            if start < end and not cadence.calls(start + max(waits, 0), end):
                notice(f"The task {name} gets no update in its {end - start} steps. Give it more.")

    def _row(self, scores: Scores | None) -> list[float]:
        return (
            [scores.evals[name]["return_mean"] for name in self._tasks.order]
            if scores and scores.eval
            else []
        )

    def _add_penalty(self) -> None:
        if len(self._crossed) < 2 or not self.method.has_penalty:
            return
        actors = set(self._algorithm.policy.actor.parameters())
        for learner in learners_of(self._algorithm):
            if actors.intersection(learner.descent.weights):
                learner.add_penalty(self.method)
