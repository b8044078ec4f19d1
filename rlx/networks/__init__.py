"""Tensor code, sized from specs. A policy is a normaliser, an encoder and a head."""

from rlx.networks.actions import ActionMap, ContinuousActions, DiscreteActions
from rlx.networks.augment import RandomShift
from rlx.networks.encoders import Encoder, Network, orthogonal_
from rlx.networks.heads import (
    CategoricalHead,
    DeterministicHead,
    GaussianHead,
    QHead,
    SquashedGaussianHead,
)
from rlx.networks.policy import Actor, Critic, Policy, TwinCritic, frozen_copy

__all__ = [
    "ActionMap",
    "Actor",
    "CategoricalHead",
    "ContinuousActions",
    "Critic",
    "DeterministicHead",
    "DiscreteActions",
    "Encoder",
    "GaussianHead",
    "Network",
    "Policy",
    "QHead",
    "RandomShift",
    "SquashedGaussianHead",
    "TwinCritic",
    "frozen_copy",
    "orthogonal_",
]
