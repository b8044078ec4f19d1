"""What an algorithm is made of. Each shipped one is a module of this package."""

from rlx.algorithms.base import Algorithm, Cadence, Data, Setup
from rlx.algorithms.cloning import (
    ChunkLength,
    HeldOut,
    Indices,
    accuracy,
    as_sequences,
    cloning_head,
    cloning_loss,
    masked_mean,
    origin_of,
    without_padding,
)
from rlx.algorithms.returns import gae, quantile_loss, td_loss, td_target
from rlx.errors import ConfigError
from rlx.learner.learner import Learner
from rlx.learner.optimizers import Optimizer
from rlx.learner.scalars import Scalars, average
from rlx.util.schedule import Annealed, Epsilon, linear_schedule

__all__ = [
    "Algorithm",
    "Annealed",
    "Cadence",
    "ChunkLength",
    "ConfigError",
    "Data",
    "Epsilon",
    "HeldOut",
    "Indices",
    "Learner",
    "Optimizer",
    "Scalars",
    "Setup",
    "accuracy",
    "as_sequences",
    "average",
    "cloning_head",
    "cloning_loss",
    "gae",
    "linear_schedule",
    "masked_mean",
    "origin_of",
    "quantile_loss",
    "td_loss",
    "td_target",
    "without_padding",
]
