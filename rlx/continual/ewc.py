"""Elastic weight consolidation: Kirkpatrick et al. (2017), arXiv:1612.00796.

As in Huszár (2018), the tasks' Fisher values are summed, around the latest weights alone.
"""

from typing import Any

import torch
from torch import Tensor

from rlx.continual import Method, Setup, fisher_roots
from rlx.ranges import NonNegative, Repeats


class EWC(Method):
    calls_policy = True
    anchor: Tensor
    fisher: Tensor

    def __init__(self, setup: Setup, weight: NonNegative, samples: Repeats) -> None:
        super().__init__(setup)
        self.weight, self.samples = weight, samples
        self.register_buffer("anchor", self.weights().detach())
        self.register_buffer("fisher", torch.zeros_like(self.anchor))

    def end_task(self) -> None:
        self.fisher += self.fisher_diagonal(self.setup.sample(self.samples).observation)
        self.anchor.copy_(self.weights().detach())

    def fisher_diagonal(self, observations: Any) -> Tensor:
        """The mean over observations, and over the policy's actions, of (d log pi / d weight)^2."""
        weights, total = self.trained(), torch.zeros_like(self.fisher)
        for observation in observations.split(1):  # a batch's gradient is summed before the square
            for root in fisher_roots(self.policy(observation))[0]:
                parts = torch.autograd.grad(
                    root, weights, retain_graph=True, materialize_grads=True
                )
                total += torch.cat([part.reshape(-1) for part in parts]).square()
        return total / len(observations)

    def penalty(self) -> Tensor:
        """Equation 3."""
        return self.weight / 2 * (self.fisher * (self.weights() - self.anchor).square()).sum()
