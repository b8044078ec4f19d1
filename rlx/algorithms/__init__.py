"""What an algorithm is made of. Each shipped one is a module of this package."""

from rlx.algorithms.base import Algorithm, Cadence, Data, Setup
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
    "ConfigError",
    "Data",
    "Epsilon",
    "Learner",
    "Optimizer",
    "Scalars",
    "Setup",
    "average",
    "gae",
    "linear_schedule",
    "quantile_loss",
    "td_loss",
    "td_target",
]
