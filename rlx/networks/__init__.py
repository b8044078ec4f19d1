"""Tensor code, sized from specs. A policy is a normaliser, an encoder and a head."""

from rlx.networks.actions import ActionMap, ContinuousActions, DiscreteActions, NestedActions
from rlx.networks.augment import Augment, RandomShift
from rlx.networks.carry import Carry
from rlx.networks.chunks import ChunkHead, ChunkPolicy, Origin
from rlx.networks.critics import Critic, TwinCritic, observation_features
from rlx.networks.distributions import (
    ActionQuantiles,
    ActionValues,
    Categorical,
    Gaussian,
    Point,
    Product,
    SquashedGaussian,
)
from rlx.networks.encoders import Encoder, Network, orthogonal_
from rlx.networks.flow import FlowField, FlowHead, FlowPolicy
from rlx.networks.heads import (
    CategoricalHead,
    DeterministicHead,
    GaussianHead,
    QHead,
    QuantileHead,
    SquashedGaussianHead,
    head_for,
)
from rlx.networks.images import ImageEncoder, ImageSetup
from rlx.networks.options import Auto
from rlx.networks.policy import Actor, Policy, averaged_copy, frozen_copy
from rlx.networks.teacher import Teacher

__all__ = [
    "ActionMap",
    "ActionQuantiles",
    "ActionValues",
    "Actor",
    "Augment",
    "Auto",
    "Carry",
    "Categorical",
    "CategoricalHead",
    "ChunkHead",
    "ChunkPolicy",
    "ContinuousActions",
    "Critic",
    "DeterministicHead",
    "DiscreteActions",
    "Encoder",
    "FlowField",
    "FlowHead",
    "FlowPolicy",
    "Gaussian",
    "GaussianHead",
    "ImageEncoder",
    "ImageSetup",
    "NestedActions",
    "Network",
    "Origin",
    "Point",
    "Policy",
    "Product",
    "QHead",
    "QuantileHead",
    "RandomShift",
    "SquashedGaussian",
    "SquashedGaussianHead",
    "Teacher",
    "TwinCritic",
    "averaged_copy",
    "frozen_copy",
    "head_for",
    "observation_features",
    "orthogonal_",
]
