"""Reinforcement-learning experiments from YAML. Importing this package imports nothing heavy."""

from typing import TYPE_CHECKING

from rlx.util.lazy import lazy_attributes

__all__ = [
    "Addon",
    "Histogram",
    "Image",
    "build",
    "compose",
    "env_dataset",
    "import_arrays",
    "load_env",
    "load_policy",
    "register",
    "report",
    "system_info",
]
PUBLIC_MODULES = (
    "addons",
    "algorithms",
    "batch",
    "continual",
    "datasets",
    "envs",
    "networks",
    "normalization",
    "ranges",
    "samplers",
    "spec",
)

if TYPE_CHECKING:
    from rlx.addons import Addon
    from rlx.api.build import build, env_dataset
    from rlx.api.import_logs import import_arrays
    from rlx.api.load import load_env, load_policy
    from rlx.config.compose import compose
    from rlx.config.registry import register
    from rlx.learner.media import Histogram, Image
    from rlx.reporting.api import report
    from rlx.reproducibility.system import system_info
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "Addon": "rlx.addons",
            "Histogram": "rlx.learner.media",
            "Image": "rlx.learner.media",
            "build": "rlx.api.build",
            "compose": "rlx.config.compose",
            "env_dataset": "rlx.api.build",
            "import_arrays": "rlx.api.import_logs",
            "load_env": "rlx.api.load",
            "load_policy": "rlx.api.load",
            "register": "rlx.config.registry",
            "report": "rlx.reporting.api",
            "system_info": "rlx.reproducibility.system",
            **{name: f"rlx.{name}" for name in PUBLIC_MODULES},
        },
    )
