"""Envs: making and stepping them for a run, and iterating them as datasets.

The public names load lazily, so that an env's worker process never has to import torch.
"""

from typing import TYPE_CHECKING

from rlx.util.lazy import lazy_attributes

__all__ = [
    "CompilableEnv",
    "EnvDataset",
    "IterableWrapper",
    "MeasurePerformance",
    "PartialState",
    "PassiveDataset",
    "SineCosine",
]

if TYPE_CHECKING:
    from rlx.envs.iterable.base import IterableWrapper
    from rlx.envs.iterable.env_dataset import EnvDataset
    from rlx.envs.iterable.measure import MeasurePerformance
    from rlx.envs.iterable.passive import PassiveDataset
    from rlx.envs.native.compilable import CompilableEnv
    from rlx.envs.state_wrappers import PartialState, SineCosine
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "CompilableEnv": "rlx.envs.native.compilable",
            "EnvDataset": "rlx.envs.iterable.env_dataset",
            "IterableWrapper": "rlx.envs.iterable.base",
            "MeasurePerformance": "rlx.envs.iterable.measure",
            "PassiveDataset": "rlx.envs.iterable.passive",
            "PartialState": "rlx.envs.state_wrappers",
            "SineCosine": "rlx.envs.state_wrappers",
        },
    )
