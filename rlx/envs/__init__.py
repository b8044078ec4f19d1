"""Envs: making and stepping them for a run, and iterating them as datasets.

The public names load lazily, so that an env's worker process never has to import torch.
"""

from typing import TYPE_CHECKING

from rlx.lazy import lazy_attributes

__all__ = ["EnvDataset", "IterableWrapper", "MeasurePerformance", "PassiveDataset"]

if TYPE_CHECKING:
    from rlx.envs.env_dataset import EnvDataset
    from rlx.envs.iteration import IterableWrapper
    from rlx.envs.measure import MeasurePerformance
    from rlx.envs.passive import PassiveDataset
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "EnvDataset": "rlx.envs.env_dataset",
            "IterableWrapper": "rlx.envs.iteration",
            "MeasurePerformance": "rlx.envs.measure",
            "PassiveDataset": "rlx.envs.passive",
        },
    )
