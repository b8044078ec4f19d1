"""Targets and advantages that several algorithms share."""

import torch
from torch import Tensor

from rlx.batch import TimeStepBatch

TD_ERRORS = "td errors"


def td_target(batch: TimeStepBatch, reward: Tensor, next_value: Tensor, gamma: float) -> Tensor:
    """r + gamma * V(s'), with no bootstrap if `terminated`. An n-step batch has its discount."""
    discount: Tensor | float = batch.extras.get("discount", gamma)
    return reward + discount * torch.where(batch.terminated, 0.0, next_value)


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """Advantages (T, envs): Schulman et al. (2016), equation 16. Either flag cuts the trace."""
    advantage = reward + gamma * torch.where(terminated, 0.0, next_value) - value
    carry = (gamma * lam * ~(terminated | truncated)).to(advantage.dtype)
    # Each round doubles the number of steps that a sum covers, so 11 rounds do for 2,048 steps.
    for reach in (2**power for power in range((len(advantage) - 1).bit_length())):
        advantage[:-reach] += carry[:-reach] * advantage[reach:]
        carry[:-reach] = carry[:-reach] * carry[reach:]
    return advantage


def td_loss(
    batch: TimeStepBatch, losses: Tensor, errors: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """The mean of `losses` over the batch, summed over any critics on the axes before.

    A prioritised batch weights them, and also gets each step's error, for `data.prioritize`.
    """
    if "slot" not in batch.extras:
        return losses.mean(-1).sum(), {}
    weight = batch.extras.get("weight", 1.0)
    errors = errors.abs().reshape(-1, len(batch)).mean(0)
    return (weight * losses).mean(-1).sum(), {TD_ERRORS: errors}


def quantile_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Dabney et al. (2018), equation 10 with kappa = 1, as a mean over all pairs.

    `quantiles` is (..., B, N), `targets` holds samples (B, M), and the result is (..., B).
    """
    count = quantiles.shape[-1]
    fractions = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    errors = targets[:, None, :] - quantiles[..., None]
    within = errors.clamp(-1, 1)
    huber = within * (errors - 0.5 * within)
    return (torch.where(errors < 0, 1 - fractions, fractions) * huber).mean((-2, -1))
