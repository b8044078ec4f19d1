"""The `logger` group: where metrics go besides the run's folder."""
