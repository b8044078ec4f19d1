"""Stopping at a loss that is not finite, and keeping what caused it."""

import math
from pathlib import Path
from typing import Any

from rlx.algorithms import Scalars
from rlx.algorithms.learner import NonFiniteLoss
from rlx.batch import TimeStepBatch
from rlx.errors import RunError
from rlx.run import storage
from rlx.spec import tree

WATCHED = ("loss/", "grad_norm/")


def finite(scalars: Scalars) -> dict[str, float]:
    values = {name: float(value) for name, value in scalars.items()}
    for name, value in values.items():
        if not math.isfinite(value) and name.startswith(WATCHED):
            raise NonFiniteLoss(name, value)
    return values


def explained(error: NonFiniteLoss, step: int, folder: Path) -> RunError:
    hint = "With debug=true, the batch behind it is kept."
    if error.inputs is not None:
        path = folder / "debug_batch.pt"
        storage.save(path, {"step": step, "inputs": _plain(error.inputs)})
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
