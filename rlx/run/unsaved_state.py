"""Noticing what an algorithm or add-on keeps in plain attributes, which no checkpoint holds."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from types import FunctionType
from typing import Any

from torch import nn

from rlx.algorithms import Algorithm, Learner
from rlx.envs.inspection import checksum_of, held_by
from rlx.learner.schedules import Schedules
from rlx.reproducibility.generators import is_generator, state_of
from rlx.spec import Spec
from rlx.util.progress import notice

TORCHS_OWN = vars(nn.Module()).keys()
# A module with a `get_extra_state` other than these saves its attributes itself.
SAVE_NO_ATTRIBUTES = (nn.Module.get_extra_state, Algorithm.get_extra_state)


class UnsavedState:
    """Remembers the attributes of new modules, as a resume would find them again.

    `saved` are the objects besides their weights that checkpoints do hold.
    """

    def __init__(self, schedules: Schedules, roots: Iterable[nn.Module], saved: list[Any]) -> None:
        self._modules = [module for root in roots for module in root.modules()]
        self._owners = [
            *(m for m in self._modules if type(m).get_extra_state in SAVE_NO_ATTRIBUTES),
            *(m.descent.optimizer for m in self._modules if isinstance(m, Learner)),
        ]
        self._schedules, self._saved = schedules, saved
        self._first, self._told = set(self._summaries()), set[str]()

    def changed(self) -> list[str]:
        """The attributes that a resume from here would lose. Each is reported once."""
        names = sorted({label for _, label, _ in self._first ^ set(self._summaries())})
        if new := [name for name in names if name not in self._told]:
            notice(
                f"Checkpoints do not hold {', '.join(new)}, which training changes, so a resume "
                "will not be exact. Use register_buffer, a Learner in place of torch's optimiser, "
                "or get_extra_state and set_extra_state."
            )
            self._told.update(new)
        return names

    def _summaries(self) -> Iterator[tuple[int, str, int | None]]:
        tensors = [x for m in self._modules for x in (*m.parameters(False), *m.buffers(False))]
        skipped = [*self._modules, *tensors, *self._saved]
        for number, owner in enumerate(self._owners):
            for name, value in vars(owner).items():
                is_derived = isinstance(getattr(type(owner), name, None), cached_property)
                is_code = isinstance(value, FunctionType) and hasattr(type(owner), name)
                if not (
                    name in TORCHS_OWN or is_derived or is_code or self._schedules.sets(owner, name)
                ):
                    yield number, f"{type(owner).__name__}.{name}", _summary(value, skipped)


def _summary(value: Any, skipped: list[Any]) -> int | None:
    if isinstance(value, int | float | str | None):
        return hash(repr(value))
    others, held = {id(each) for each in skipped}, held_by([value], skipped)
    specs = [x for x in held if isinstance(x, Spec)]  # which change only in what they cache
    generators = [x for x in held if is_generator(x) and id(x) not in others]
    return checksum_of([value, [*map(state_of, generators)]], [*skipped, *specs])
