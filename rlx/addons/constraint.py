"""Holding an episode's cost under a limit, with a Lagrange multiplier.

The algorithm learns from reward - multiplier * cost: Tessler et al. (2019), arXiv:1805.11074. The
multiplier has the proportional and integral terms of Stooke et al. (2020), arXiv:2007.03964.
"""

from typing import Any, Literal

import numpy as np

from rlx.addons import Addon, Data, Setup, info_entry
from rlx.algorithms import Scalars
from rlx.batch import StepType, TimeStepBatch
from rlx.ranges import NonNegative


class Constraint(Addon):
    learns_from = ("rollouts", "replay")
    follows_episodes = True

    def __init__(
        self,
        setup: Setup,
        cost: str,
        limit: float,
        summary: Literal["sum", "mean"],
        lr: NonNegative,
        gain: NonNegative,
    ) -> None:
        super().__init__(setup)
        self.cost, self.limit, self.summary, self.lr, self.gain = cost, limit, summary, lr, gain
        self.info_keys = [f"{cost}:sum"]
        self.multiplier = self.integral = 0.0
        self.so_far = np.zeros((2, setup.num_envs))  # each episode's cost, and its steps

    def update(self, data: Data, step: int) -> Scalars:
        name, logged = f"train/{self.setup.name}", {}
        costs = self.costs_of_episodes(data.rollout())
        total, episodes = self.setup.summed([sum(costs), len(costs)]).tolist()
        if episodes:
            logged[f"{name}_cost"] = cost = total / episodes
            # As a share of the limit, so that the same gains suit any unit.
            excess = (cost - self.limit) / (abs(self.limit) or 1)
            self.integral = max(self.integral + self.lr * episodes * excess, 0.0)
            self.multiplier = max(self.integral + self.gain * excess, 0.0)
        return logged | {f"{name}_multiplier": self.multiplier}

    def batch(self, batch: TimeStepBatch) -> TimeStepBatch:
        cost = info_entry(batch, self.cost).reshape(batch.batch_size)
        # Rescaled as by Stooke et al., which keeps the rewards' size as the multiplier grows.
        batch.reward.sub_(self.multiplier * cost).div_(1 + self.multiplier)
        return batch

    def costs_of_episodes(self, steps: TimeStepBatch) -> list[float]:
        """Of those that end within these steps."""
        cost = info_entry(steps, self.cost).reshape(steps.batch_size)
        columns = cost, steps.step_type == StepType.FIRST, steps.terminated | steps.truncated
        (total, length), costs = self.so_far, []
        for now, first, ended in zip(*(each.numpy(force=True) for each in columns), strict=True):
            self.so_far[:, first] = 0
            total += now
            length += 1
            costs += (total / length if self.summary == "mean" else total)[ended].tolist()
            self.so_far[:, ended] = 0
        return costs

    def get_extra_state(self) -> list[Any]:
        return [self.multiplier, self.integral, self.so_far]

    def set_extra_state(self, state: list[Any]) -> None:
        self.multiplier, self.integral, self.so_far = state
