"""A run: its parts, the plan that puts them together, and the training loop."""
