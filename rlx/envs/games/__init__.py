"""Envs with several agents, through PettingZoo. Workers use this, so it has no torch."""
