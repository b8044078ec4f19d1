"""The `normalization` group. A normaliser belongs to the policy, and is saved with it."""

from rlx.normalization.normalizer import Normalizer
from rlx.normalization.standardizing import DatasetNormalizer, RunningNormalizer

__all__ = ["DatasetNormalizer", "Normalizer", "RunningNormalizer"]
