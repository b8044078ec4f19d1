"""The `opponents` group: who plays the other sides of a training game."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Le, MaxLen

from rlx.ranges import Count, Fraction

PRESENT, RANDOM = "present", "random"


@dataclass(frozen=True)
class Opponents:
    """`opponents=none`: no others than the policies of `runs`."""

    always: ClassVar[tuple[str, ...]] = ()
    runs: Annotated[Sequence[str], MaxLen(1000)] = ()

    @property
    def exist(self) -> bool:
        return bool(self.always or self.runs)

    def drawn(self, frozen: Sequence[str], rng: np.random.Generator) -> str:
        """For one game. `frozen` names the runs and the pool's copies."""
        choices = [*self.always, *frozen] or [PRESENT]
        return choices[rng.integers(len(choices))]

    def slot_at(self, before: int, after: int) -> int | None:
        """The place in the pool for a copy of the policy, if one is due between these steps."""
        return None


class Itself(Opponents):
    always = (PRESENT,)


class Random(Opponents):
    always = (RANDOM,)


@dataclass(frozen=True)
class Pool(Opponents):
    """The newest `size` copies of the policy, of which one is made every so many steps."""

    always = (PRESENT,)
    size: Annotated[Count, Le(1000)] = 10
    every: Count = 10_000
    present: Fraction = 0.5

    def drawn(self, frozen: Sequence[str], rng: np.random.Generator) -> str:
        if not frozen or rng.random() < self.present:
            return PRESENT
        return frozen[int(rng.integers(len(frozen)))]

    def slot_at(self, before: int, after: int) -> int | None:
        made = after // self.every
        return (made - 1) % self.size if made > before // self.every else None
