"""Critics: of states, and of actions."""

from typing import Any

import torch
from torch import Tensor, nn

from rlx.errors import ConfigError
from rlx.networks.encoders import Encoder, FeedForward, Network
from rlx.spec import Spec


class Critic(nn.Module):
    """Maps a normalised observation, and an action if `action_size` is set, to values (*B).

    With `quantiles`, it gives so many for each value, on a last axis.
    """

    def __init__(
        self,
        network: Network,
        observation: Spec,
        action_size: int = 0,
        quantiles: int | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.quantiles = network.encoder(observation, action_size), quantiles
        self.value = nn.Linear(self.encoder.size, quantiles or 1)

    def forward(self, observation: Any, *action: Tensor) -> Tensor:
        return self.of_features(self.encoder(observation, *action))

    def of_features(self, features: Tensor) -> Tensor:
        values: Tensor = self.value(features).float()
        return values if self.quantiles else values.squeeze(-1)


class TwinCritic(nn.Module):
    """Two independent critics of actions, or `count` of them, with values (count, *B).

    `dropout` and then `layer_norm` follow each hidden layer, as in Hiraoka et al. (2022).
    """

    first: Critic
    second: Critic

    def __init__(
        self,
        network: Network,
        observation: Spec,
        action_size: int,
        count: int = 2,
        layer_norm: bool = False,
        dropout: float = 0.0,
        quantiles: int | None = None,
    ) -> None:
        super().__init__()
        self._shares_inputs = network.shares_inputs
        for name in ["first", "second", *(f"critic_{n}" for n in range(3, count + 1))][:count]:
            self.add_module(name, critic := Critic(network, observation, action_size, quantiles))
            if layer_norm or dropout:
                _regularize(critic.encoder, layer_norm, dropout)

    def forward(self, observation: Any, action: Tensor) -> Tensor:
        critics: list[Any] = list(self.children())
        if not self._shares_inputs:
            return torch.stack([critic(observation, action) for critic in critics])
        inputs = critics[0].encoder.inputs(observation)
        return torch.stack([c.of_features(c.encoder.after_inputs(inputs, action)) for c in critics])


def observation_features(network: Network, observation: Spec) -> Any:
    """A module from observations to (*B, its `size`), on which to build layers of one's own."""
    return network.features(observation)


def _regularize(encoder: Encoder, layer_norm: bool, dropout: float) -> None:
    if not isinstance(encoder, FeedForward) or encoder.is_residual:
        raise ConfigError(
            "LayerNorm and dropout can be added only to the critics of network=auto. Use "
            "algo.critic_layer_norm=false, and no algo.critic_dropout."
        )
    has_norm = any(isinstance(layer, nn.LayerNorm) for layer in encoder.layers)
    layers: list[nn.Module] = []
    for layer in encoder.layers:
        layers.append(layer)
        if isinstance(layer, nn.Linear):
            layers += [nn.Dropout(dropout)] if dropout else []
            layers += [nn.LayerNorm(layer.out_features)] if layer_norm and not has_norm else []
    encoder.layers = nn.Sequential(*layers)
