"""The `_target_` that sweeper files name. It must stay importable from here."""

from rlx.sweep.study import Study

__all__ = ["Study"]
