"""The `optimizer` group. torch's own optimisers break a compiled graph, so these replace them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated

from annotated_types import Interval
from torch import Tensor

from rlx.errors import ConfigError
from rlx.ranges import NonNegative, Positive

Decay = Annotated[float, Interval(ge=0, lt=1)]


class Optimizer(ABC):
    """A rule for moving a weight. It keeps no state of its own: that is in `moments`."""

    moments = 0  # tensors of each weight's shape, which start at zero and go into checkpoints
    elementwise = False  # if true, small weights may come joined into one vector, which is faster

    def factors(self, step: int, lr: float) -> Sequence[float]:
        """The numbers that change from step to step. Steps count from 1. It is not compiled."""
        return (lr,)

    @abstractmethod
    def move(
        self, weight: Tensor, gradient: Tensor, moments: Sequence[Tensor], factors: Sequence[Tensor]
    ) -> Tensor:
        """What to subtract from `weight`. It updates `moments` in place."""


class Adam(Optimizer):
    """Kingma and Ba (2015), with the decoupled weight decay of Loshchilov and Hutter (2019)."""

    moments, elementwise = 2, True

    def __init__(
        self,
        betas: tuple[Decay, Decay] = (0.9, 0.999),
        eps: Positive | None = None,
        weight_decay: NonNegative = 0.0,
    ) -> None:
        (self.beta1, self.beta2), self.eps, self.weight_decay = betas, eps, weight_decay

    def factors(self, step: int, lr: float) -> Sequence[float]:
        """The bias corrections of algorithm 1 are folded into the step size and epsilon."""
        assert self.eps is not None
        root = math.sqrt(1 - self.beta2**step)
        corrected = [lr * root / (1 - self.beta1**step), self.eps * root]
        return [*corrected, lr * self.weight_decay] if self.weight_decay else corrected

    def move(
        self, weight: Tensor, gradient: Tensor, moments: Sequence[Tensor], factors: Sequence[Tensor]
    ) -> Tensor:
        (mean, square), (step_size, eps, *decay) = moments, factors
        mean.lerp_(gradient, 1 - self.beta1)
        square.mul_(self.beta2).addcmul_(gradient, gradient, value=1 - self.beta2)
        move = (mean / square.sqrt().add_(eps)).mul_(step_size)
        return move + decay[0] * weight if decay else move


class RMSprop(Optimizer):
    """As `torch.optim.RMSprop`."""

    elementwise = True

    def __init__(
        self,
        alpha: Decay = 0.99,
        eps: Positive | None = None,
        momentum: Decay = 0.0,
        centered: bool = False,
        weight_decay: NonNegative = 0.0,
    ) -> None:
        self.alpha, self.eps, self.momentum = alpha, eps, momentum
        self.centered, self.weight_decay = centered, weight_decay
        self.moments = 1 + centered + bool(momentum)

    def move(
        self, weight: Tensor, gradient: Tensor, moments: Sequence[Tensor], factors: Sequence[Tensor]
    ) -> Tensor:
        assert self.eps is not None
        if self.weight_decay:
            gradient = gradient + self.weight_decay * weight
        variance = moments[0].mul_(self.alpha).addcmul_(gradient, gradient, value=1 - self.alpha)
        if self.centered:
            mean = moments[1].lerp_(gradient, 1 - self.alpha)
            variance = (variance - mean.square()).clamp(min=0)  # rounding can take it below zero
        direction = gradient / (variance.sqrt() + self.eps)
        if self.momentum:
            direction = moments[-1].mul_(self.momentum).add_(direction)
        return factors[0] * direction


class SGD(Optimizer):
    """As `torch.optim.SGD`."""

    elementwise = True

    def __init__(
        self, momentum: Decay = 0.0, nesterov: bool = False, weight_decay: NonNegative = 0.0
    ) -> None:
        if nesterov and not momentum:
            raise ConfigError("optimizer.nesterov=true needs an optimizer.momentum, such as 0.9.")
        self.momentum, self.nesterov, self.weight_decay = momentum, nesterov, weight_decay
        self.moments = int(bool(momentum))

    def move(
        self, weight: Tensor, gradient: Tensor, moments: Sequence[Tensor], factors: Sequence[Tensor]
    ) -> Tensor:
        if self.weight_decay:
            gradient = gradient + self.weight_decay * weight
        if self.momentum:
            velocity = moments[0].mul_(self.momentum).add_(gradient)
            gradient = gradient + self.momentum * velocity if self.nesterov else velocity
        return factors[0] * gradient
