"""The training envs, stepped as one batch: a protocol, and its three back ends."""
