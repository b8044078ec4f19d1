"""Heads turn an encoder's features into a distribution over actions, in float32."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlx.networks.actions import ActionMap, DiscreteActions, NestedActions
from rlx.networks.distributions import (
    FORBIDDEN,
    ActionQuantiles,
    ActionValues,
    Categorical,
    Gaussian,
    Point,
    Product,
    SquashedGaussian,
)


class CategoricalHead(nn.Module):
    """A softmax for each element of the action. A binary element is a choice of two."""

    padding: Tensor

    def __init__(self, features: int, actions: ActionMap) -> None:
        super().__init__()
        assert isinstance(actions, DiscreteActions)
        counts = torch.from_numpy(actions.counts)
        padding = FORBIDDEN * (torch.arange(int(counts.max())) >= counts[:, None]).float()
        self.register_buffer("padding", padding, persistent=False)
        self.logits = nn.Linear(features, padding.numel())

    def forward(self, features: Tensor) -> Categorical:
        logits = self.logits(features).float().unflatten(-1, self.padding.shape)
        return Categorical((logits + self.padding).log_softmax(-1))


class MeanHead(nn.Module):
    """A continuous head. `squash`, whether tanh bounds its mean, is saved with the weights."""

    def __init__(self, features: int, actions: ActionMap, squash: bool = True) -> None:
        super().__init__()
        self.mean, self.squash = nn.Linear(features, actions.size), squash

    def center(self, features: Tensor) -> Tensor:
        mean: Tensor = self.mean(features).float()
        return mean.tanh() if self.squash else mean

    def get_extra_state(self) -> dict[str, bool]:
        return {"squash": self.squash}

    def set_extra_state(self, state: dict[str, bool]) -> None:
        self.squash = state["squash"]


class DeterministicHead(MeanHead):
    def forward(self, features: Tensor) -> Point:
        return Point(self.center(features))


class GaussianHead(MeanHead):
    """A Gaussian whose spread is learnt but the same in every state."""

    def __init__(
        self, features: int, actions: ActionMap, log_std: float = 0.0, squash: bool = False
    ) -> None:
        super().__init__(features, actions, squash)
        self.log_std = nn.Parameter(torch.full((actions.size,), float(log_std)))

    def forward(self, features: Tensor) -> Gaussian:
        return Gaussian(self.center(features), self.log_std.clamp(min=-5))


class SquashedGaussianHead(MeanHead):
    def __init__(self, features: int, actions: ActionMap) -> None:
        super().__init__(features, actions)
        self.spread = nn.Linear(features, actions.size)

    def forward(self, features: Tensor) -> SquashedGaussian:
        log_std = self.spread(features).float().clamp(-20, 2)
        return SquashedGaussian(self.mean(features).float(), log_std)


class QHead(nn.Module):
    """A value for each choice. `dueling` is Wang et al. (2016), equation 9."""

    def __init__(self, features: int, actions: ActionMap, dueling: bool = False) -> None:
        super().__init__()
        assert isinstance(actions, DiscreteActions)
        self.values = nn.Linear(features, int(actions.counts[0]))
        self.state_value = nn.Linear(features, 1) if dueling else None

    def forward(self, features: Tensor) -> ActionValues:
        values = self.values(features).float()
        if self.state_value is not None:
            values = self.state_value(features).float() + values - values.mean(-1, keepdim=True)
        return ActionValues(values)


class NoisyLinear(nn.Linear):
    """Fortunato et al. (2018), with factorised noise. Each row may have noise of its own."""

    def __init__(self, inputs: int, outputs: int, spread: float) -> None:
        super().__init__(inputs, outputs)
        self.spread = nn.Linear(inputs, outputs)
        for weight in self.spread.parameters():
            nn.init.constant_(weight, spread / inputs**0.5)
        self.noise_sizes = [inputs, outputs]

    def forward(self, input: Tensor, noise: Tensor | None = None) -> Tensor:
        """`noise` is standard normal, with a number for each input and output."""
        if noise is None:
            return super().forward(input)
        before, after = (noise.sign() * noise.abs().sqrt()).split(self.noise_sizes, -1)
        noisy: Tensor = super().forward(input) + self.spread(input * before) * after
        return noisy


class QuantileHead(nn.Module):
    """`count` quantiles of each choice's return. With `noisy`, it has two noisy layers."""

    def __init__(
        self,
        features: int,
        actions: ActionMap,
        count: int,
        dueling: bool = False,
        noisy: float | None = None,
    ) -> None:
        super().__init__()
        assert isinstance(actions, DiscreteActions)
        self.shape, self.dueling = (int(actions.counts[0]) + dueling, count), dueling
        outputs = self.shape[0] * count
        # Noise in the last layer alone would average out over the quantiles.
        self.hidden = None if noisy is None else NoisyLinear(features, features, noisy)
        self.quantiles = (
            nn.Linear(features, outputs) if noisy is None else NoisyLinear(features, outputs, noisy)
        )
        self.noise_sizes = [] if noisy is None else [2 * features, features + outputs]

    def forward(self, features: Tensor, noise: Tensor | None = None) -> ActionQuantiles:
        if self.hidden is None:
            outputs = self.quantiles(features)
        else:
            first, second = (None, None) if noise is None else noise.split(self.noise_sizes, -1)
            outputs = self.quantiles(self.hidden(features, first).relu(), second)
        quantiles = outputs.float().unflatten(-1, self.shape)
        if self.dueling:
            value, advantages = quantiles[..., :1, :], quantiles[..., 1:, :]
            quantiles = value + advantages - advantages.mean(-2, keepdim=True)
        return ActionQuantiles(quantiles.mean(-1), quantiles)


class ProductHead(nn.Module):
    def __init__(self, heads: list[nn.Module], actions: NestedActions) -> None:
        super().__init__()
        self.heads, self._split = nn.ModuleList(heads), actions.split

    def forward(self, features: Tensor) -> Product:
        return Product([head(features) for head in self.heads], self._split)


def head_for(
    features: int, actions: ActionMap, continuous: Callable[[int, ActionMap], nn.Module]
) -> nn.Module:
    """A softmax for choices, `continuous` for numbers, and one of these for each nested leaf."""
    if isinstance(actions, NestedActions):
        return ProductHead([head_for(features, a, continuous) for a in actions.parts], actions)
    head = CategoricalHead if isinstance(actions, DiscreteActions) else continuous
    return head(features, actions)
