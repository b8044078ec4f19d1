"""What the algorithms share that learn to copy actions."""

from typing import Annotated, Any

import torch
from annotated_types import Interval, Le
from torch import Tensor, nn

from rlx.algorithms.base import Setup
from rlx.batch import EpisodeBatch, TimeStepBatch
from rlx.errors import ConfigError
from rlx.networks import ActionMap, Categorical, DeterministicHead, Origin, Product, head_for
from rlx.ranges import Count, Natural

ChunkLength = Annotated[Count, Le(4096)]
HeldOut = Annotated[float, Interval(ge=0, lt=1)]
Indices = list[Natural | None] | None


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    return values.mean() if mask is None else (values * mask).sum() / mask.sum()


def cloning_head(features: int, actions: ActionMap, squash: bool = True) -> nn.Module:
    """A softmax for choices, and one value for each number, which tanh keeps within its bounds."""

    def point(features: int, actions: ActionMap) -> DeterministicHead:
        return DeterministicHead(features, actions, squash and actions.kind == "bounded numbers")

    return head_for(features, actions, continuous=point)


def cloning_loss(predicted: Any, action: Tensor) -> Tensor:
    """Cross-entropy for choices, squared error for numbers, summed over nested parts."""
    if isinstance(predicted, Product):
        return torch.stack([*map(cloning_loss, predicted.parts, predicted.split(action))]).sum(0)
    if isinstance(predicted, Categorical):
        return -predicted.log_prob(action)
    error: Tensor = predicted.mode() - action
    return error.square().mean(-1)


@torch.no_grad()
def accuracy(predicted: Any, action: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
    """To log, if the actions are choices."""
    if not isinstance(predicted, Categorical):
        return {}
    return {"train/accuracy": masked_mean((predicted.mode() == action).all(-1).float(), mask)}


def origin_of(setup: Setup, relative_to: str | None, indices: Indices) -> Origin | None:
    if relative_to is not None:
        return Origin(setup.observation, setup.stack, setup.actions, relative_to, indices)
    if indices is not None:
        raise ConfigError("algo.relative_indices needs algo.relative_to, the leaf that they count.")
    return None


def as_sequences(batch: TimeStepBatch) -> TimeStepBatch:
    return batch.padded() if isinstance(batch, EpisodeBatch) else batch


def without_padding(observation: Any, batch: TimeStepBatch, encoder: Any) -> Any:
    """The loss ignores padding, but zeros would count in an encoder's batch statistics."""
    if (mask := batch.extras.get("mask", None)) is None or not encoder.has_modes:
        return observation
    is_real = mask.flatten()
    real_rows = (~is_real).argsort(stable=True)
    stand_ins = real_rows[(~is_real).cumsum(0) % is_real.sum()]
    rows = torch.arange(len(is_real), device=mask.device).where(is_real, stand_ins)
    return observation.flatten(0, 1)[rows].unflatten(0, mask.shape)
