"""The `tasks` group: which variants a run trains on, and for how long."""

from collections import abc
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.util.config_keys import typed

LEAST_TURNS, SHORTEST_TURN = 10, 32  # for each task in each env


class Tasks:
    """`tasks=none`: the run's env as it is."""

    def __init__(self) -> None:
        self.order: list[str] = []
        self.label = self.drift = False
        self.keep_replay = True
        self.end = 0  # of the last task's steps, which a longer resume goes past
        self.chosen: dict[str, Any] = {}

    def starts(self, steps: int, num_envs: int) -> list[int]:
        """The step at which each stage of training begins."""
        return [0]


class Sequence(Tasks):
    def __init__(
        self,
        order: list[str],
        steps: list[Count] | Count | None = None,
        label: bool = False,
        drift: bool = False,
        keep_replay: bool = True,
    ) -> None:
        super().__init__()
        self.order, self.steps = order, _for_each(order, steps)
        self.label, self.drift, self.keep_replay = label, drift, keep_replay
        if drift and (label or not keep_replay):
            mend = "tasks.label=false" if label else "tasks.keep_replay=true"
            raise ConfigError(f"With tasks.drift=true there are no boundaries. Use {mend}.")

    def starts(self, steps: int, num_envs: int) -> list[int]:
        count = len(self.order)
        even = np.diff(steps * np.arange(count + 1) // count).tolist()
        lengths = self.steps or even
        *starts, self.end = 0, *accumulate(lengths)
        if min(lengths) < num_envs:
            raise ConfigError(
                f"With {typed(lengths)} steps, a task has less than one step for each env. "
                "Raise steps, or lower env.num_envs."
            )
        self.chosen = {"steps": lengths}  # so that a resume with more steps moves no boundary
        return starts


class Mixture(Tasks):
    def __init__(
        self,
        order: list[str],
        steps: list[Count] | Count | None = None,
        label: bool = False,
        turn_steps: Count | Literal["auto"] | None = "auto",
    ) -> None:
        super().__init__()
        self.order, self.label = order, label
        self.shares = _for_each(order, steps) or [1] * len(order)
        self._turn_steps = turn_steps

    def longest_turn(self, steps: int, num_envs: int) -> int | None:
        """After so many steps in a row, an episode waits for a task that is further behind."""
        least_steps = steps // num_envs * min(self.shares) // sum(self.shares)
        auto = max(least_steps // LEAST_TURNS, SHORTEST_TURN)
        turn = auto if self._turn_steps == "auto" else self._turn_steps
        self.chosen = {"turn_steps": turn}
        return turn


def furthest_behind(
    steps: abc.Sequence[int], shares: abc.Sequence[int], rng: np.random.Generator
) -> int:
    """A mixture's next task. Drawing one instead would favour tasks with long episodes."""
    progress = np.divide(steps, shares)
    return int(rng.choice(np.flatnonzero(progress == progress.min())))


def _for_each(order: list[str], steps: Any) -> list[Any] | None:
    if not order:
        raise ConfigError("tasks.order must name at least one of `variants`.")
    if not isinstance(steps, list):
        return None if steps is None else [steps] * len(order)
    if len(steps) != len(order):
        raise ConfigError(
            f"tasks.steps={typed(steps)} must have a number for each of the {len(order)} tasks."
        )
    return steps
