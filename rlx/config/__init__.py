"""From overrides to a run: find, compose, check, instantiate. Only this package imports Hydra."""
