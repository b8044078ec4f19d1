"""The names of the one import hook, until their users have moved."""

from rlx.reproducibility.imports import Code, freeze, frozen, top_of

__all__ = ["Code", "freeze", "frozen", "top_of"]
