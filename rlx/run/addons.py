"""A run's add-ons: building them, and calling each in its turn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from rlx.addons import Addon, Setup
from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.device import torch_threads
from rlx.errors import ConfigError
from rlx.learner.schedules import Schedules
from rlx.networks.given import modes_within
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.run.algorithm import learners_of
from rlx.run.experience.base import Change, Experience
from rlx.run.stale_values import refuse_stale_values
from rlx.spec import tree
from rlx.util.deferred import Deferred


@dataclass(frozen=True)
class OwnData:
    """An add-on's view of the run's steps."""

    experience: Experience
    rng: np.random.Generator

    def sample(self, count: int = 1) -> TimeStepBatch:
        return self.experience.raw_steps(count, self.rng)

    def rollout(self) -> TimeStepBatch:
        return self.experience.raw_rollout()

    def demonstrations(self, count: int = 1) -> TimeStepBatch:
        return self.experience.dataset_steps(count, self.rng)


class Addons:
    """In the listed order, and then the continual method. It is false if there are none."""

    def __init__(self, algorithm: Algorithm, schedules: Schedules) -> None:
        self.by_name: dict[str, Addon] = {}
        self._algorithm, self._schedules = algorithm, schedules
        self._data: dict[str, OwnData] = {}
        self._owners: dict[str, str] = {}  # of the names that they log

    def __iter__(self) -> Iterator[Addon]:
        return iter(self.by_name.values())

    def __len__(self) -> int:
        return len(self.by_name)

    def build(self, make: Deferred[Addon], setup: Setup, seed: int) -> None:
        """Its weights and its stream depend on its name, and on no other add-on."""
        name = f"add-on {setup.name}"

        def built(**changed: Any) -> Addon:
            with seeded_globals(seed, name), torch_threads(1):
                addon = make(replace(setup, rng=stream(seed, name)), **changed)
            if "setup" not in vars(addon):
                raise ConfigError(f"The {name} must begin with super().__init__(setup).")
            return addon

        self._schedules.follow(addon := built(), make.keys, f"addons.{setup.name}")
        refuse_stale_values(built, make.keys)
        self.add(addon)

    def add(self, addon: Addon) -> None:
        if addon.setup.name in self.by_name:
            raise ConfigError(f"{addon.setup.name} cannot be an add-on's name in this run.")
        for name, module in addon.named_children():
            if getattr(addon, name) is not module:
                raise ConfigError(
                    f"{type(addon).__name__} has a module named {name}, which every add-on has a "
                    "method of. Rename it."
                )
        self.by_name[addon.setup.name] = addon

    def bind(self, experience: Experience) -> None:
        """Comes before the learners are prepared."""
        self._data = {
            name: OwnData(experience, each.setup.rng) for name, each in self.by_name.items()
        }
        self.add_terms(tasks_ended=0)
        for addon in self:
            modes = modes_within(addon)
            for learner in learners_of(self._algorithm, addon):
                learner.switch_modes(modes)

    def add_terms(self, tasks_ended: int) -> None:
        actors = set(self._algorithm.trained_policy.actor.parameters())
        learners = [x for x in learners_of(self._algorithm) if actors & set(x.descent.weights)]
        for name, addon in self.by_name.items():
            if (term := addon.term(self._data[name].sample, tasks_ended)) is None:
                continue
            if not learners:
                raise ConfigError(
                    f"{name} adds to the actor's loss, but no Learner trains the actor."
                )
            own = [] if tasks_ended else self._untrained(addon)
            learners[0].add_term(term._replace(weights=own))
            for learner in learners[1:]:
                learner.add_term(term)

    def change(self) -> Change | None:
        """What becomes of each batch, if any add-on changes them."""
        if not (changing := [addon for addon in self if addon.has("batch")]):
            return None

        @torch.no_grad()
        def changed(batch: TimeStepBatch) -> TimeStepBatch:
            for addon in changing:
                before = _writes(batch) if self._algorithm.takes_chunks_of else None
                size, batch = batch.batch_size, type(addon).batch(addon, batch)
                if not isinstance(batch, TimeStepBatch) or batch.batch_size != size:
                    raise ConfigError(
                        f"The `batch` of the add-on {addon.setup.name} must return the batch, with "
                        "as many steps as it got."
                    )
                if before and (after := _writes(batch))[0] != before[0] and after[1] == before[1]:
                    raise ConfigError(
                        f"The add-on {addon.setup.name} changes batch.action, but this algorithm "
                        "learns from batch.extras['chunk']. Change that too."
                    )
            return batch

        return changed

    def update(self, step: int) -> Scalars:
        logged: dict[str, Any] = {}
        for name, addon in self.by_name.items():
            if (scalars := type(addon).update(addon, self._data[name], step)) is None:
                continue
            if not isinstance(scalars, Mapping):
                raise ConfigError(f"The `update` of the add-on {name} must return a dict to log.")
            for metric in scalars:
                if self._owners.setdefault(metric, name) != name:
                    raise _logged_twice(metric, name, f"the add-on {self._owners[metric]}")
            logged |= scalars
        return logged

    def require_other_names(self, *others: Any) -> None:
        """Two metrics of one name would be averaged together."""
        for metric, name in self._owners.items():
            if any(metric in names for names in others):
                raise _logged_twice(metric, name, "the run itself")

    def rehearse_next_task(self) -> Scalars:
        """For `rlx check`: calls each as the second task would."""
        for addon in self:
            addon.end_task()
        terms = [addon.term(self._data[name].sample, 1) for name, addon in self.by_name.items()]
        return {f"loss/{t.name}": t.loss(t.before_step()).detach() for t in terms if t is not None}

    def evaluated(self, row: Mapping[str, Any]) -> None:
        for addon in self:
            type(addon).evaluated(addon, dict(row))

    def state_dict(self) -> dict[str, Any]:
        return {
            name: {"module": addon.state_dict(), "rng": addon.setup.rng.bit_generator.state}
            for name, addon in self.by_name.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, addon in self.by_name.items():
            addon.load_state_dict(state[name]["module"])
            addon.setup.rng.bit_generator.state = state[name]["rng"]

    def _untrained(self, addon: Addon) -> list[nn.Parameter]:
        """Its parameters that no learner has."""
        learners = learners_of(self._algorithm, addon)
        taken = {weight for learner in learners for weight in learner.descent.weights}
        taken.update(self._algorithm.parameters())
        return [weight for weight in addon.parameters() if weight not in taken]


def _writes(batch: TimeStepBatch) -> list[Any]:
    """It changes whenever the actions, or their chunks, are replaced or written to."""
    fields = batch.action, batch.extras["chunk"]
    return [[(x.data_ptr(), x._version) for _, x in tree.walk(field)] for field in fields]


def _logged_twice(metric: str, name: str, other: str) -> ConfigError:
    return ConfigError(f"The add-on {name} logs {metric}, and so does {other}. Rename it.")
