"""From overrides to a run's parts: find, compose, validate, instantiate."""
