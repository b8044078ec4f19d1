"""The `tasks` group: which variants a run trains on, and for how long."""

from collections import abc
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.util.config_keys import typed

LEAST_TURNS, SHORTEST_TURN = 10, 32  # for each task in each env


class Tasks:
    """`tasks=none`: the run's env as it is."""

    in_turn: ClassVar[bool] = False  # whether there are boundaries between its tasks
    order: abc.Sequence[str] = ()
    label = drift = False
    keep_replay = True
    turn_steps: Count | Literal["auto"] | None = None

    def settled(self, steps: int, num_envs: int) -> Self:
        """With lengths that a resume with more `steps` does not move."""
        return self

    @property
    def lengths(self) -> list[int]:
        """A sequence's steps for each task, or a mixture's shares."""
        return []


@dataclass(frozen=True)
class Several(Tasks):
    order: list[str] = field()
    steps: list[Count] | Count | None = None
    label: bool = False

    def __post_init__(self) -> None:
        if not self.order:
            raise ConfigError("tasks.order must name at least one of `variants`.")
        if len(self.lengths) != (count := len(self.order)):
            raise ConfigError(
                f"tasks.steps={typed(self.steps)} must have a number for each of the {count} tasks."
            )

    @property
    def lengths(self) -> list[int]:
        return self.steps if isinstance(self.steps, list) else [self.steps or 1] * len(self.order)


@dataclass(frozen=True)
class Sequence(Several):
    in_turn = True
    drift: bool = False
    keep_replay: bool = True

    def settled(self, steps: int, num_envs: int) -> Self:
        if self.drift and (self.label or not self.keep_replay):
            mend = "tasks.label=false" if self.label else "tasks.keep_replay=true"
            raise ConfigError(f"With tasks.drift=true there are no boundaries. Use {mend}.")
        even = np.diff(steps * np.arange(len(self.order) + 1) // len(self.order)).tolist()
        if min(lengths := self.lengths if self.steps else even) < num_envs:
            raise ConfigError(
                f"With {typed(lengths)} steps, a task has less than one step for each env. "
                "Raise steps, or lower env.num_envs."
            )
        return replace(self, steps=lengths)


@dataclass(frozen=True)
class Mixture(Several):
    """After `turn_steps` in a row, an episode waits for a task that is further behind."""

    turn_steps: Count | Literal["auto"] | None = "auto"

    def settled(self, steps: int, num_envs: int) -> Self:
        least_steps = steps // num_envs * min(self.lengths) // sum(self.lengths)
        auto = max(least_steps // LEAST_TURNS, SHORTEST_TURN)
        return replace(self, turn_steps=auto) if self.turn_steps == "auto" else self


def furthest_behind(
    steps: abc.Sequence[int], shares: abc.Sequence[int], rng: np.random.Generator
) -> int:
    """A mixture's next task. Drawing one instead would favour tasks with long episodes."""
    progress = np.divide(steps, shares)
    return int(rng.choice(np.flatnonzero(progress == progress.min())))
