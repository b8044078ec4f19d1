"""The training envs, stepped as one batch."""
