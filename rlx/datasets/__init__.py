"""Minari datasets: finding, reading, recording, and converting them for training."""

from rlx.datasets.minari.reader import read_episodes

__all__ = ["read_episodes"]
