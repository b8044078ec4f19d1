"""Runs with several agents. An algorithm sees a vector env whose rows are agents."""
