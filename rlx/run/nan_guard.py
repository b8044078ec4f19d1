"""Stopping at a loss that is not finite, and keeping what caused it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlx.algorithms import Scalars
from rlx.batch import TimeStepBatch
from rlx.errors import RunError
from rlx.learner.learner import NonFiniteLoss
from rlx.spec import tree
from rlx.store import tensor_files
from rlx.store.metrics import Meter
from rlx.util.arrays import as_number

WATCHED = ("loss/", "grad_norm/")


def finite(scalars: Scalars) -> dict[str, float]:
    values = {name: as_number(value, name) for name, value in scalars.items()}
    for name, value in values.items():
        if not math.isfinite(value) and name.startswith(WATCHED):
            raise NonFiniteLoss(name, value)
    return values


def fetched(rows: Sequence[Scalars]) -> list[Scalars]:
    """The rows with an accelerator's numbers on the host, for one wait a dtype."""
    copies = [dict(row) for row in rows]
    alike = defaultdict(list)
    for row in copies:
        for name, value in row.items():
            if isinstance(value, Tensor) and not value.is_cpu and value.numel() == 1:
                alike[value.device, value.dtype].append((row, name, value.reshape(())))
    for entries in alike.values():
        numbers = torch.stack([value for _, _, value in entries]).tolist()
        for (row, name, _), number in zip(entries, numbers, strict=True):
            row[name] = number
    return list(copies)


class Readings:
    """Hands each update's scalars to `meter`, and stops at a loss that is not finite.

    Reading a GPU's tensor waits for the GPU. So if `late`, they are only kept until `catch_up`.
    Otherwise an update's are read together, if they are `on_accelerator`.
    """

    def __init__(self, meter: Meter, folder: Path, late: bool, on_accelerator: bool) -> None:
        self._meter, self._folder = meter, folder
        self._late, self._on_accelerator = late, on_accelerator
        self._unread: list[tuple[int, Scalars]] = []

    def add(self, step: int, scalars: Scalars) -> None:
        if self._late:
            kept = {k: v.clone() if isinstance(v, Tensor) else v for k, v in scalars.items()}
            self._unread.append((step, kept))
        else:
            self._read(step, fetched([scalars])[0] if self._on_accelerator else scalars)

    def catch_up(self) -> None:
        unread, self._unread = self._unread, []
        rows = fetched([scalars for _, scalars in unread])
        for (step, _), scalars in zip(unread, rows, strict=True):
            self._read(step, scalars)

    def _read(self, step: int, scalars: Scalars) -> None:
        try:
            self._meter.add(finite(scalars))
        except NonFiniteLoss as error:
            raise explained(error, step, self._folder) from None


def explained(error: NonFiniteLoss, step: int, folder: Path) -> RunError:
    hint = "With debug=true, the batch behind it is kept."
    if error.inputs is not None:
        path = folder / "debug_batch.pt"
        tensor_files.save(path, {"step": step, "inputs": _plain(error.inputs)})
        hint = f"The loss's inputs are in {path}."
    return RunError(f"At step {step}, {error}. {hint}")


def _plain(value: Any) -> Any:
    if isinstance(value, TimeStepBatch):
        value = value.to_tensordict()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if tree.is_nested(value):
        return {key: _plain(child) for key, child in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
