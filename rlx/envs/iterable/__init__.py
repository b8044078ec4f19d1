"""Envs and labelled datasets that a user's own loop iterates."""
