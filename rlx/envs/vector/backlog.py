"""Lining up the steps of envs that spend a filler step on each reset (next-step autoreset).

While one env takes its filler, the others take real steps. Those wait here until every env has one.
"""

from typing import Any, Self

import numpy as np

from rlx.envs.vector.protocol import Steps
from rlx.spec.tree import Array, Leaves
from rlx.util.progress import notice

# An env whose episodes are always the longer ones would run ever further ahead.
MOST_AHEAD = 256
OUTCOME = ("reward", "terminated", "truncated")


class Backlog:
    def __init__(self, observation: Leaves, stack: int) -> None:
        size = len(next(iter(observation.values())))
        self._frames = {path: np.stack([leaf] * stack, 1) for path, leaf in observation.items()}
        self._columns: Leaves = {}  # each a ring, (MOST_AHEAD + 1, envs, ...)
        self._taken, self._whole = 0, np.zeros(size, np.int64)  # steps, counted from the start
        self.ended = np.zeros(size, bool)  # so the next step is a filler
        # An env's step after its whole ones still lacks the observation to go on from.
        self._open = np.zeros(size, bool)
        self.first = np.ones(size, bool)  # whether `present` begins an episode

    def present(self) -> Leaves:
        """What each env shows now, stacked."""
        return {
            path: x.copy() if x.shape[1] > 1 else x[:, 0].copy() for path, x in self._frames.items()
        }

    def has_a_step_of_each(self) -> bool:
        return bool(self._whole.min() > self._taken)

    def add(self, steps: Steps) -> None:
        real, filler, self.ended = ~self._open, self.ended, steps.terminated | steps.truncated
        ahead = self._whole - self._taken
        cut = real & ~self.ended & (ahead >= MOST_AHEAD)
        if np.count_nonzero(~real & ~filler):
            notice(
                f"An env is {MOST_AHEAD} steps ahead of one that resets more often, so some of its "
                "steps are left out. Same-step autoreset would avoid that.",
                once=True,
            )
        outcome = steps.reward, steps.terminated, steps.truncated | cut
        fields: Leaves = {(name,): x for name, x in zip(OUTCOME, outcome, strict=True)}
        fields |= {("action", *path): x for path, x in steps.action.items()}
        fields |= {("more", *path): x for path, x in steps.more.items()}
        self._write(fields | {("final", *path): x for path, x in steps.observation.items()}, real)

        goes_on = ~self.ended & np.where(real, ~cut, ahead < MOST_AHEAD)
        self._write({("observation", *p): x for p, x in steps.observation.items()}, goes_on)
        self.first = filler | (goes_on & ~real)
        for path, frames in self._frames.items():
            frames[:] = np.roll(frames, -1, 1)
            frames[:, -1] = steps.observation[path]
            frames[self.first] = frames[self.first, -1:]
        self._whole, self._open = self._whole + goes_on, ~goes_on

    def pop(self) -> Steps:
        row = {key: ring[self._taken % len(ring)] for key, ring in self._columns.items()}
        self._taken += 1

        def field(name: str) -> Leaves:
            return {key[1:]: x for key, x in row.items() if key[0] == name}

        reward, terminated, truncated = (row[name,] for name in OUTCOME)
        ended = terminated | truncated
        final = {path: x[ended] for path, x in field("final").items()} if ended.any() else None
        outcome = reward, terminated, truncated
        return Steps(field("action"), *outcome, field("observation"), final, field("more"), [])

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        backlog = object.__new__(cls)
        vars(backlog).update(state)
        return backlog

    def _write(self, fields: Leaves, envs: Array) -> None:
        for key, values in fields.items():
            if key not in self._columns:
                self._columns[key] = np.zeros((MOST_AHEAD + 1, *values.shape), values.dtype)
            self._columns[key][self._whole[envs] % (MOST_AHEAD + 1), envs] = values[envs]
