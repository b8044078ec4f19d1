"""Gradient clipping and Adam (Kingma and Ba, 2015), written so that they compile."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

BETA1, BETA2 = 0.9, 0.999
FLUSH_EVERY, FLUSH_BELOW = 100, 1e-30
# Smaller weights share one vector, since each tensor costs time. Copying larger ones costs more.
ALONE_FROM = 2**15


class Group:
    """Weights whose gradients and moments lie end to end."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        self.means = weights[0].new_zeros(sum(weight.numel() for weight in weights))
        self.squares = torch.zeros_like(self.means)

    def by_weight(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([weight.numel() for weight in self.weights])
        return [part.view(weight.shape) for part, weight in zip(parts, self.weights, strict=True)]


class Adam:
    def __init__(self, weights: Iterable[Tensor], eps: float, max_grad_norm: float | None) -> None:
        self.weights, self.eps, self.max_grad_norm = list(weights), eps, max_grad_norm
        small = [n for n, weight in enumerate(self.weights) if weight.numel() < ALONE_FROM]
        self.places = [[n] for n in range(len(self.weights)) if n not in small]
        self.places += [small] if small else []
        self.groups = [Group([self.weights[n] for n in places]) for places in self.places]
        # Tensors, because a Python number that changes would compile the graph again.
        self.step_size, self.least_spread = (self.weights[0].new_zeros(()) for _ in range(2))

    def state(self) -> list[Tensor]:
        return [self.step_size, self.least_spread, *self._flat_moments()]

    def moments(self) -> list[Tensor]:
        """Views of the means and then of the squares, in the order and shapes of the weights."""
        views: dict[tuple[int, int], Tensor] = {}
        for places, group in zip(self.places, self.groups, strict=True):
            for kind, flat in enumerate((group.means, group.squares)):
                views |= {(kind, n): v for n, v in zip(places, group.by_weight(flat), strict=True)}
        return [views[key] for key in sorted(views)]

    def prepare(self, step: int, lr: float) -> None:
        """Folds the bias corrections of algorithm 1 into two numbers. It is not compiled."""
        root = math.sqrt(1 - BETA2**step)
        self.step_size.fill_(lr * root / (1 - BETA1**step))
        self.least_spread.fill_(self.eps * root)
        if step % FLUSH_EVERY == 0:
            # A dead unit's moments decay to denormal numbers, which Intel's processors crawl on.
            for moment in self._flat_moments():
                moment.copy_(functional.hardshrink(moment, FLUSH_BELOW))

    def descend(self, gradients: Sequence[Tensor]) -> Tensor:
        """Moves the weights, and gives the gradient's norm before clipping."""
        flat = [_joined([gradients[n] for n in places]) for places in self.places]
        norm: Tensor = torch.linalg.vector_norm(_joined([*map(torch.linalg.vector_norm, flat)]))
        if self.max_grad_norm is not None:
            scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            flat = [gradient * scale for gradient in flat]
        for group, gradient in zip(self.groups, flat, strict=True):
            group.means.lerp_(gradient, 1 - BETA1)
            group.squares.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
            spread = group.squares.sqrt().add_(self.least_spread)
            moves = group.by_weight((group.means / spread).mul_(self.step_size))
            for weight, move in zip(group.weights, moves, strict=True):
                weight.sub_(move)
        return norm

    def _flat_moments(self) -> list[Tensor]:
        return [flat for group in self.groups for flat in (group.means, group.squares)]


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    flat = [tensor.reshape(-1) for tensor in tensors]
    return flat[0] if len(flat) == 1 else torch.cat(flat)
