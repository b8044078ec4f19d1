"""Cloning the earlier policies on observations that are kept from their tasks.

As in CLEAR (Rolnick et al., 2019) and ClonEx (Wołczyk et al., 2022), for the actor alone.
"""

from typing import Annotated, Any

import torch
from annotated_types import Le
from tensordict import TensorDict
from torch import Tensor

from rlx.continual import Method, Setup, divergence, outputs
from rlx.ranges import Count, NonNegative, Repeats

AT_ONCE = 256


class Cloning(Method):
    calls_policy = True

    def __init__(
        self,
        setup: Setup,
        weight: NonNegative,
        keep: Annotated[Count, Le(100_000_000)],
        batch_size: Repeats,
    ) -> None:
        super().__init__(setup)
        self.weight, self.keep, self.batch_size = weight, keep, batch_size
        self.kept: list[Any] = []  # observations, and the policy's outputs for them
        self.drawn: list[Any] = []  # some rows of these, in tensors that stay the same

    @torch.no_grad()
    def end_task(self) -> None:
        observations = self.setup.sample(self.keep).observation
        answers = torch.cat([outputs(self.policy(part)) for part in observations.split(AT_ONCE)])
        new = [observations, answers]
        self.kept = [torch.cat(pair) for pair in zip(self.kept, new, strict=False)] or new

    def before_step(self) -> None:
        rows = self.rng.integers(len(self.kept[0]), size=self.batch_size)
        drawn = [column[self.tensor(rows)] for column in self.kept]
        self.drawn = [a.copy_(b) for a, b in zip(self.drawn, drawn, strict=False)] or drawn

    def penalty(self) -> Tensor:
        observations, earlier = self.drawn
        return self.weight * divergence(earlier, self.policy(observations)).mean()

    def get_extra_state(self) -> list[Any]:
        return [part if isinstance(part, Tensor) else part.to_dict() for part in self.kept]

    def set_extra_state(self, state: list[Any]) -> None:
        device = self.policy.actions.device
        self.kept = [
            (part if isinstance(part, Tensor) else TensorDict(part, [len(state[1])])).to(device)
            for part in state
        ]
