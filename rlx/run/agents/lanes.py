"""Lining up the steps of agents that move at different times, so that no filler is stored.

A buffer takes a step of every lane at once. A lane follows one agent's episode to its end, and then
takes up the next that waits. If all agents always move, each keeps its lane and nothing waits.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlx.spec.tree import Leaves


@dataclass(eq=False)
class Trail:
    """The steps of one episode that have not been stored yet."""

    steps: deque[Leaves] = field(default_factory=deque)
    row: int | None = None  # the agent that still adds to it
    is_begun: bool = False  # by its lane


class Lanes:
    """Once `slack` steps for each lane wait for a starved one, episodes are cut to feed it.

    To the learner, a cut is a timeout followed by a new episode.
    """

    def __init__(self, size: int, slack: int) -> None:
        self._lanes, self._most_held = [Trail() for _ in range(size)], slack * size
        self._waiting: deque[Trail] = deque()
        self._open: dict[int, Trail] = {}  # by row
        self._held = self.cuts = 0

    def add(self, row: int, step: Leaves, is_last: bool) -> None:
        if row not in self._open:
            self._open[row] = Trail(row=row)
            self._waiting.append(self._open[row])
        self._open[row].steps.append(step)
        self._held += 1
        if is_last:
            self.close(row)

    def close(self, row: int) -> None:
        """The row's next step will begin an episode."""
        if trail := self._open.pop(row, None):
            trail.row = None

    def pop(self) -> tuple[list[Leaves], list[bool]] | None:
        """A step of each lane and whether it begins an episode there, if each has one."""
        for number, trail in enumerate(self._lanes):
            if not trail.steps:
                if (following := self._after(trail)) is None:
                    return None
                self._lanes[number] = following
        first = [not trail.is_begun for trail in self._lanes]
        for trail in self._lanes:
            trail.is_begun = True
        self._held -= len(self._lanes)
        return [trail.steps.popleft() for trail in self._lanes], first

    def state_dict(self) -> dict[str, Any]:
        trails = [*self._lanes, *self._waiting]
        return {"trails": [vars(x) | {"steps": stacked(list(x.steps))} for x in trails]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        trails = [Trail(**each | {"steps": _unstacked(each["steps"])}) for each in state["trails"]]
        self._lanes, self._waiting = trails[: len(self._lanes)], deque(trails[len(self._lanes) :])
        self._open = {trail.row: trail for trail in trails if trail.row is not None}
        self._held = sum(len(trail.steps) for trail in trails)

    def _after(self, spent: Trail) -> Trail | None:
        if spent.row is None and self._waiting:
            return self._waiting.popleft()
        if self._held < self._most_held:
            return None
        self.cuts += 1
        if spent.row is not None:
            self.close(spent.row)
        return self._waiting.popleft() if self._waiting else self._later_half()

    def _later_half(self) -> Trail:
        longest, later = max(self._lanes, key=lambda trail: len(trail.steps)), Trail()
        for _ in range(len(longest.steps) // 2):
            later.steps.appendleft(longest.steps.pop())
        if longest.row is not None:
            later.row, longest.row = longest.row, None
            self._open[later.row] = later
        return later


def stacked(steps: list[Leaves]) -> Leaves:
    """The columns that all of them have."""
    keys = [key for key in steps[0] if all(key in step for step in steps)] if steps else []
    return {key: np.array([step[key] for step in steps]) for key in keys}


def _unstacked(columns: Leaves) -> deque[Leaves]:
    return deque(
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )
