"""Studies with Optuna. `Study` is here because sweeper files name it as their `_target_`."""

from rlx.sweep.tuning.study import Study

__all__ = ["Study"]
