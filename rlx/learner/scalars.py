"""The named numbers that an update logs."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rlx.learner.media import Media
from rlx.util.arrays import as_number

Scalars = Mapping[str, Any]
"""Each a number, a tensor of one number, an `rlx.Histogram` or an `rlx.Image`."""


def average(rows: Sequence[Scalars]) -> dict[str, Any]:
    """The mean of each scalar over the rows that have it. Of histograms and images, the last."""
    if len(rows) == 1:
        return dict(rows[0])
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _mean(name, [row[name] for row in rows if name in row]) for name in names}


def _mean(name: str, values: Sequence[Any]) -> Tensor | float | Media:
    if isinstance(values[-1], Media):
        return values[-1]
    if getattr(values[0], "is_cpu", True):
        return sum(as_number(value, name) for value in values) / len(values)
    # Reading a GPU's tensor would wait for it.
    return torch.stack([torch.as_tensor(value) for value in values]).float().mean()
