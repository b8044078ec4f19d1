"""What heads give. Noise comes from outside, so that sampling compiles and repeats.

Actions have shape (*B, size); log-probabilities and entropies are summed over `size`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlx.networks.noise import noise_from

HALF_LOG_TAU = 0.5 * math.log(math.tau)
FORBIDDEN = -1e9  # finite, since the entropy would multiply an infinity by zero


@dataclass(frozen=True)
class Categorical:
    log_probs: Tensor  # (*B, size, choices)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def sample(self, rng: np.random.Generator) -> Tensor:
        gumbel = noise_from(rng, "gumbel", self.log_probs.shape, self.log_probs.device)
        return (self.log_probs + gumbel).argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action.unsqueeze(-1)).sum((-2, -1))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum((-2, -1))

    def masked(self, legal: Tensor) -> "Categorical":
        """`legal` has the shape of `log_probs`. Huang and Ontañón (2022), arXiv:2006.14171."""
        return Categorical(torch.where(legal, self.log_probs, FORBIDDEN).log_softmax(-1))


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor  # (*B, size)
    log_std: Tensor  # broadcasts to the mean

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, rng: np.random.Generator) -> Tensor:
        noise = noise_from(rng, "normal", self.mean.shape, self.mean.device)
        return self.mean.addcmul(self.log_std.exp(), noise)

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) / self.log_std.exp()
        return (-0.5 * z.square() - (self.log_std + HALF_LOG_TAU)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + HALF_LOG_TAU).expand_as(self.mean).sum(-1)


@dataclass(frozen=True)
class SquashedGaussian:
    """tanh of a Gaussian: Haarnoja et al. (2018), appendix C."""

    mean: Tensor
    log_std: Tensor

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, rng: np.random.Generator) -> Tensor:
        return Gaussian(self.mean, self.log_std).sample(rng).tanh()

    def reparameterized(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action for standard normal `noise`, and its log-probability, with gradients."""
        raw = self.mean + self.log_std.exp() * noise
        gaussian = -0.5 * noise.square() - self.log_std - HALF_LOG_TAU
        # log(1 - tanh(x)^2), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), (gaussian - log_slope).sum(-1)


@dataclass(frozen=True)
class Point:
    """A single action. Exploring around it is the algorithm's job."""

    action: Tensor

    def mode(self) -> Tensor:
        return self.action

    def sample(self, rng: np.random.Generator) -> Tensor:
        return self.action


@dataclass(frozen=True)
class ActionValues:
    values: Tensor  # (*B, choices)

    def mode(self) -> Tensor:
        return self.values.argmax(-1, keepdim=True)

    def sample(self, rng: np.random.Generator) -> Tensor:
        return self.mode()

    def log_prob(self, action: Tensor) -> Tensor:
        return (action == self.mode()).squeeze(-1).log()

    def of(self, action: Tensor) -> Tensor:
        return self.values.gather(-1, action).squeeze(-1)

    def masked(self, legal: Tensor) -> "ActionValues":
        """`legal` has the shape (*B, 1, choices). A forbidden action is never the best."""
        lowest = torch.finfo(self.values.dtype).min
        return ActionValues(torch.where(legal.squeeze(-2), self.values, lowest))


@dataclass(frozen=True)
class ActionQuantiles(ActionValues):
    """Its `values` are the means of the quantiles."""

    quantiles: Tensor  # (*B, choices, N)

    def quantiles_of(self, action: Tensor) -> Tensor:
        index = action[..., None].expand(*action.shape, self.quantiles.shape[-1])
        return self.quantiles.gather(-2, index).squeeze(-2)

    def masked(self, legal: Tensor) -> "ActionQuantiles":
        return ActionQuantiles(ActionValues(self.values).masked(legal).values, self.quantiles)


@dataclass(frozen=True)
class Product:
    """Independent distributions, one for each leaf of a nested action."""

    parts: list[Any]
    split: Callable[[Tensor], list[Tensor]]  # cuts an action into those of the parts

    def mode(self) -> Tensor:
        return torch.cat([part.mode().float() for part in self.parts], -1)

    def sample(self, rng: np.random.Generator) -> Tensor:
        return torch.cat([part.sample(rng).float() for part in self.parts], -1)

    def log_prob(self, action: Tensor) -> Tensor:
        pieces = zip(self.parts, self.split(action), strict=True)
        return torch.stack([part.log_prob(piece) for part, piece in pieces]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)
