"""Noticing what an algorithm keeps in plain attributes, which no checkpoint holds."""

from collections.abc import Sized
from typing import Any

from torch import nn

from rlx.algorithms import Algorithm, Learner
from rlx.errors import UserError
from rlx.learner.schedules import Schedules
from rlx.store.tensor_files import fingerprint
from rlx.util.progress import notice

TORCHS_OWN = vars(nn.Module()).keys()
# A module with a `get_extra_state` other than these saves its attributes itself.
SAVE_NO_ATTRIBUTES = (nn.Module.get_extra_state, Algorithm.get_extra_state)


class UnsavedState:
    """Remembers the attributes of a new algorithm, as a resume would find them again."""

    def __init__(self, schedules: Schedules, *roots: nn.Module) -> None:
        modules = [module for root in roots for module in root.modules()]
        owners = [
            *(module for module in modules if type(module).get_extra_state in SAVE_NO_ATTRIBUTES),
            *(module.descent.optimizer for module in modules if isinstance(module, Learner)),
        ]
        self._first = {
            f"{type(owner).__name__}.{name}": (vars(owner), name, _summary(value))
            for owner in owners
            for name, value in vars(owner).items()
            if name not in TORCHS_OWN and not schedules.sets(owner, name)
        }
        self._told: set[str] = set()

    def changed(self) -> list[str]:
        """The attributes that a resume from here would lose. Each is reported once."""
        names = [
            label
            for label, (attributes, name, first) in self._first.items()
            if _summary(attributes.get(name)) != first
        ]
        if new := [name for name in names if name not in self._told]:
            notice(
                f"Checkpoints do not hold {', '.join(new)}, which training changes, so a resume "
                "will not be exact. Use register_buffer, or get_extra_state and set_extra_state."
            )
            self._told.update(new)
        return names


def _summary(value: Any) -> str | int | None:
    try:
        return fingerprint(value)
    except UserError:  # not tensors and plain values
        return len(value) if isinstance(value, Sized) else None
