"""A bonus for observations that the present episode has seldom shown.

It is 1 / N ** power for the Nth visit. Raileanu and Rocktäschel (2020), arXiv:2002.12292, have the
square root. Henaff et al. (2023), arXiv:2306.03236, pay for the first visit alone.
"""

import zlib
from collections import Counter
from typing import Any

import numpy as np
from torch import Tensor

from rlx.addons import Addon, Setup
from rlx.batch import StepType, TimeStepBatch
from rlx.ranges import NonNegative, Positive


class Episodic(Addon):
    learns_from = ("rollouts",)  # a step from replay has lost its episode
    follows_episodes = True

    def __init__(
        self, setup: Setup, weight: NonNegative, power: Positive | None, resolution: Positive
    ) -> None:
        super().__init__(setup)
        self.weight, self.power, self.resolution = weight, power, resolution
        self.visits = [Counter[int]() for _ in range(setup.num_envs)]

    def batch(self, batch: TimeStepBatch) -> TimeStepBatch:
        starts, reached = self.cells(batch.observation), self.cells(batch.next_observation)
        first = (batch.step_type == StepType.FIRST).tolist()
        ended = (batch.terminated | batch.truncated).tolist()
        counts = np.zeros(batch.batch_size, np.float32)
        for time, env in np.ndindex(counts.shape):
            visits = self.visits[env]
            if first[time][env] or not visits:
                visits = self.visits[env] = Counter([zlib.crc32(starts[time, env].data)])
            visits[cell := zlib.crc32(reached[time, env].data)] += 1
            counts[time, env] = visits[cell]
            if ended[time][env]:
                visits.clear()
        bonus = (counts == 1).astype(np.float32) if self.power is None else counts**-self.power
        batch.reward.add_(self.weight * self.tensor(bonus))
        return batch

    def cells(self, observation: Any) -> np.ndarray:
        """The bytes of each observation, (T, envs, n). Real numbers are rounded first."""
        parts = []
        for leaf in (
            [observation] if isinstance(observation, Tensor) else observation.values(True, True)
        ):
            if leaf.is_floating_point():
                leaf = (leaf / self.resolution).round().long()
            parts.append(leaf.reshape(*leaf.shape[:2], -1).numpy(force=True).view(np.uint8))
        return np.concatenate(parts, -1)

    def get_extra_state(self) -> list[Counter[int]]:
        return self.visits

    def set_extra_state(self, state: list[Counter[int]]) -> None:
        self.visits = state
