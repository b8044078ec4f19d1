"""The named numbers that an update logs."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from rlx.util.arrays import as_number

Scalars = Mapping[str, Tensor | float]


def average(rows: Sequence[Scalars]) -> dict[str, Tensor | float]:
    """The mean of each scalar over the rows that have it."""
    if len(rows) == 1:
        return dict(rows[0])
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _mean(name, [row[name] for row in rows if name in row]) for name in names}


def _mean(name: str, values: Sequence[Tensor | float]) -> Tensor | float:
    if getattr(values[0], "is_cpu", True):
        return sum(as_number(value, name) for value in values) / len(values)
    # Reading a GPU's tensor would wait for it.
    return torch.stack([torch.as_tensor(value) for value in values]).float().mean()
