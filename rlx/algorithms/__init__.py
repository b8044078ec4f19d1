"""What an algorithm is made of. Each shipped one is a module of this package."""

from rlx.algorithms.base import Algorithm, Cadence, Data, Setup
from rlx.algorithms.returns import gae, td_loss, td_target
from rlx.algorithms.schedules import linear_schedule
from rlx.learner.learner import Learner
from rlx.learner.optimizers import Optimizer
from rlx.learner.scalars import Scalars, average

__all__ = [
    "Algorithm",
    "Cadence",
    "Data",
    "Learner",
    "Optimizer",
    "Scalars",
    "Setup",
    "average",
    "gae",
    "linear_schedule",
    "td_loss",
    "td_target",
]
