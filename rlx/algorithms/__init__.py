"""What an algorithm is made of. Each shipped one is a module of this package."""

from rlx.algorithms.algorithm import Algorithm, Cadence, Data, Scalars, Setup, average
from rlx.algorithms.learner import Learner
from rlx.algorithms.targets import gae, linear_schedule, td_target

__all__ = [
    "Algorithm",
    "Cadence",
    "Data",
    "Learner",
    "Scalars",
    "Setup",
    "average",
    "gae",
    "linear_schedule",
    "td_target",
]
