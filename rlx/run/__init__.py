"""A run: its parts, the one loop, evaluation, checkpoints and the run's folder."""
