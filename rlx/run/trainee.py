"""An algorithm, with all that belongs to it alone."""

import re
from dataclasses import dataclass
from typing import Any

from rlx.algorithms import Algorithm, Scalars
from rlx.fastpath.tricks import Tricks
from rlx.learner.averaging import averaged
from rlx.learner.schedules import Schedules
from rlx.run.addons import Addons
from rlx.run.algorithm import learners_of
from rlx.run.experience.base import Experience
from rlx.run.parts import Parts
from rlx.run.ranks.sharing import draw_apart
from rlx.run.ranks.statistics import share_normalizers
from rlx.run.unsaved_state import UnsavedState
from rlx.store.checkpoints import part_name


@dataclass(frozen=True)
class Trainee:
    """A run has one, or with several agents one for each policy."""

    algorithm: Algorithm
    schedules: Schedules
    addons: Addons
    data: Experience
    unsaved: UnsavedState
    name: str = ""  # if the run has several

    def parts(self, number: int) -> dict[str, Any]:
        """What a checkpoint holds of it, beside the state of the run's source."""
        own = {"algorithm": self.algorithm, "addons": self.addons, "sampler": self.data.sampler}
        return {part_name(name, number): part for name, part in own.items()}

    def update(self, step: int, taken: set[str]) -> Scalars:
        """The algorithm's scalars, with `algo.` before any name that the run has `taken`."""
        scalars = self.algorithm.update(self.data, step)
        if not taken.isdisjoint(scalars):
            scalars = {
                _with_prefix("algo.", name) if name in taken else name: value
                for name, value in scalars.items()
            }
        self.addons.require_other_names(scalars, taken)
        return scalars

    def named(self, scalars: Scalars) -> Scalars:
        """`loss/total` becomes `loss/NAME/total`."""
        if not self.name:
            return scalars
        return {_with_prefix(f"{self.name}/", name): value for name, value in scalars.items()}


def ready(
    algorithm: Algorithm,
    schedules: Schedules,
    addons: Addons,
    data: Experience,
    parts: Parts,
    tricks: Tricks,
    teacher: Any = None,
    name: str = "",
) -> Trainee:
    """On the run's device, with its learners prepared."""
    module: Any
    for module in (algorithm, schedules, *addons):
        module.to(parts.device.torch)
    addons.bind(data)
    average = averaged if parts.place.size > 1 else None
    if average is not None:
        share_normalizers([algorithm, *addons])
        of_addons = {f"add-on {name}": each.setup.rng for name, each in addons.by_name.items()}
        draw_apart({"algorithm": algorithm.rng, **of_addons}, parts)
    for learner in learners_of(algorithm, *addons):
        learner.prepare(parts.device, parts.debug, parts.optimizer, tricks, schedules, average)
    setups = (each for addon in addons for each in (addon.setup, addon.setup.rng))
    saved = [algorithm.rng, tricks, teacher, *setups]
    unsaved = UnsavedState(schedules, [algorithm, *addons], saved)
    return Trainee(algorithm, schedules, addons, data, unsaved, name)


def _with_prefix(prefix: str, metric: str) -> str:
    return re.sub(r"^(.*?/)?", lambda section: section[0] + prefix, metric, count=1)
