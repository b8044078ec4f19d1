"""Batches of transitions, checked against an `EnvSpec` when they are made."""

from rlx.batch.episodes import EpisodeBatch
from rlx.batch.step_type import StepType
from rlx.batch.steps import TimeStepBatch

__all__ = ["EpisodeBatch", "StepType", "TimeStepBatch"]
