"""Reinforcement-learning experiments from YAML. Importing this package imports nothing heavy."""

from typing import TYPE_CHECKING

from rlx.lazy import lazy_attributes

__all__ = ["build", "compose", "load_env", "load_policy", "register", "system_info"]

if TYPE_CHECKING:
    from rlx.config.building import build
    from rlx.config.composing import compose
    from rlx.config.loading import load_env, load_policy
    from rlx.config.registry import register
    from rlx.reproducibility.system import system_info
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "build": "rlx.config.building",
            "compose": "rlx.config.composing",
            "load_env": "rlx.config.loading",
            "load_policy": "rlx.config.loading",
            "register": "rlx.config.registry",
            "system_info": "rlx.reproducibility.system",
            **{
                name: f"rlx.{name}"
                for name in ("spec", "batch", "envs", "datasets", "networks", "normalization")
            },
        },
    )
