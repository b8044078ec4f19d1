"""Minari datasets: finding, reading, recording, and converting them for training."""

from rlx.datasets.stored import read_episodes

__all__ = ["read_episodes"]
