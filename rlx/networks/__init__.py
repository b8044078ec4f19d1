"""Tensor code, sized from specs. A policy is a normaliser, an encoder and a head."""

from rlx.networks.actions import ActionMap, ContinuousActions, DiscreteActions, NestedActions
from rlx.networks.augment import RandomShift
from rlx.networks.carry import Carry
from rlx.networks.critics import Critic, TwinCritic, observation_features
from rlx.networks.distributions import (
    ActionValues,
    Categorical,
    Gaussian,
    Point,
    Product,
    SquashedGaussian,
)
from rlx.networks.encoders import Auto, Encoder, Network, orthogonal_
from rlx.networks.heads import (
    CategoricalHead,
    DeterministicHead,
    GaussianHead,
    QHead,
    SquashedGaussianHead,
    head_for,
)
from rlx.networks.policy import Actor, Policy, frozen_copy

__all__ = [
    "ActionMap",
    "ActionValues",
    "Actor",
    "Auto",
    "Carry",
    "Categorical",
    "CategoricalHead",
    "ContinuousActions",
    "Critic",
    "DeterministicHead",
    "DiscreteActions",
    "Encoder",
    "Gaussian",
    "GaussianHead",
    "NestedActions",
    "Network",
    "Point",
    "Policy",
    "Product",
    "QHead",
    "RandomShift",
    "SquashedGaussian",
    "SquashedGaussianHead",
    "TwinCritic",
    "frozen_copy",
    "head_for",
    "observation_features",
    "orthogonal_",
]
