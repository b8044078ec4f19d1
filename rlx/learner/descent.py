"""Clipping a gradient and applying an optimiser to some weights, written so that it compiles."""

from collections.abc import Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from rlx.errors import ConfigError
from rlx.learner.optimizers import Optimizer

FLUSH_EVERY, FLUSH_BELOW = 100, 1e-30
# Smaller weights share one vector, since each tensor costs time. Copying larger ones costs more.
ALONE_FROM = 2**15


class Group:
    """Weights that the optimiser takes as one tensor, with their moments."""

    def __init__(self, places: list[int], weights: list[Tensor], optimizer: Optimizer) -> None:
        self.places, self.weights = places, [weights[n] for n in places]
        self.flat, self.own_lr = optimizer.elementwise, _own_lr(self.weights[0])
        self.moments = [torch.zeros_like(self.join(weights)) for _ in range(optimizer.moments)]

    def join(self, by_place: Sequence[Tensor]) -> Tensor:
        own = [by_place[n] for n in self.places]
        return _joined(own) if self.flat else own[0]

    def split(self, joined: Tensor) -> list[Tensor]:
        if not self.flat:
            return [joined]
        parts = joined.split([weight.numel() for weight in self.weights])
        return [part.view(weight.shape) for part, weight in zip(parts, self.weights, strict=True)]


class Descent:
    def __init__(self, weights: Iterable[Tensor], optimizer: Optimizer) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        self.optimizer = optimizer
        if not self.weights:
            raise ConfigError("A Learner has nothing to train: all of its parameters are frozen.")
        limit = ALONE_FROM if optimizer.elementwise else 0
        small = [n for n, weight in enumerate(self.weights) if weight.numel() < limit]
        rates = dict.fromkeys(map(_own_lr, self.weights))
        places = [[n] for n in range(len(self.weights)) if n not in small]
        places += [[n for n in small if _own_lr(self.weights[n]) == rate] for rate in rates]
        self.groups = [Group(each, self.weights, optimizer) for each in places if each]
        # Tensors, because a Python number that changes would compile the graph again.
        count = len(optimizer.factors(1, 1.0))
        self.factors = {
            rate: [self.weights[0].new_zeros(()) for _ in range(count)] for rate in rates
        }

    @property
    def device(self) -> torch.device:
        return self.weights[0].device

    def state(self) -> list[Tensor]:
        return [*chain(*self.factors.values()), *self._joined_moments()]

    def moments(self) -> list[Tensor]:
        """Views of every weight's first moment, then of every weight's second, and so on."""
        views = {
            (kind, place): view
            for group in self.groups
            for kind, joined in enumerate(group.moments)
            for place, view in zip(group.places, group.split(joined), strict=True)
        }
        return [views[key] for key in sorted(views)]

    def prepare(self, step: int, lr: float) -> None:
        """The part of a step that is not compiled."""
        for own_lr, factors in self.factors.items():
            for factor, value in zip(
                factors, self.optimizer.factors(step, own_lr or lr), strict=True
            ):
                factor.fill_(value)
        if step % FLUSH_EVERY == 0:
            # A dead unit's moments decay to denormal numbers, which Intel's processors crawl on.
            for moment in self._joined_moments():
                moment.copy_(functional.hardshrink(moment, FLUSH_BELOW))

    def descend(self, gradients: Sequence[Tensor], max_grad_norm: float | None) -> Tensor:
        """Moves the weights, and gives the gradient's norm before clipping."""
        joined = [group.join(gradients) for group in self.groups]
        norm: Tensor = torch.linalg.vector_norm(_joined([*map(torch.linalg.vector_norm, joined)]))
        if max_grad_norm is not None:
            scale = (max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            joined = [gradient * scale for gradient in joined]
        for group, gradient in zip(self.groups, joined, strict=True):
            weights = group.join(self.weights)
            moves = self.optimizer.move(
                weights, gradient, group.moments, self.factors[group.own_lr]
            )
            for weight, move in zip(group.weights, group.split(moves), strict=True):
                weight.sub_(move)
        return norm

    def _joined_moments(self) -> list[Tensor]:
        return [moment for group in self.groups for moment in group.moments]


def _own_lr(weight: Tensor) -> float | None:
    """A weight with an `lr` moves at that rate, whatever its learner's is."""
    return vars(weight).get("lr")


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    flat = [tensor.reshape(-1) for tensor in tensors]
    return flat[0] if len(flat) == 1 else torch.cat(flat)
