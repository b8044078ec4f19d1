"""What the loop asks of the envs or the dataset that a run takes its steps in."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from rlx.algorithms import Scalars
from rlx.store.metrics import Meter


class Source:
    """Offline, online and multi-agent runs differ here, and not in the loop."""

    num_envs = 1
    processes = 1  # whose envs all count towards `steps`
    unit = "steps"
    exact = True  # false once an env could not be brought back as it was
    has_open_envs = False
    metrics = frozenset({"train/return", "train/length"})  # the names that it logs
    runs_ahead = False  # of the device: an env's next step needs its answer, and a dataset does not

    @property
    def stride(self) -> int:
        """By how much the run's step count grows at a time."""
        return self.num_envs * self.processes

    @cached_property
    def log_every(self) -> int:
        """A row takes as long as a few steps of all envs, so many envs get fewer rows."""
        return 1000 * max(self.stride // 32, 1)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Starts, or carries on from the state that was loaded."""
        yield

    def close_envs(self) -> None:
        """Training is over. Some simulators allow only one open instance."""

    @contextmanager
    def without_envs(self) -> Iterator[None]:
        """Closes the envs for a while. Then they are made again, and restored."""
        yield

    def advance(self, step: int, meter: Meter) -> int:
        """Gathers what the next step brings, and says by how much the step count grows."""
        return 1

    def completed(self, row: dict[str, float]) -> Scalars:
        """A row of the metrics, with what this adds or takes out."""
        return row

    def conclude(self) -> None:
        """Training has reached its last step."""

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError
