"""Envs in their own batched form: making them, and showing one of them as a single env."""
