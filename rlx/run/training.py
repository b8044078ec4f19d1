"""The part of a run that learns: collect, store, update. It writes no record and reads no clock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import torch

from rlx.algorithms import Scalars
from rlx.errors import RunError
from rlx.evaluation.scored_envs import Scores
from rlx.fastpath.busy_cores import yielding_to_others
from rlx.learner.learner import NonFiniteLoss
from rlx.reproducibility.streams import GlobalStreams
from rlx.run import nan_guard
from rlx.run.plan import Plan
from rlx.run.signals import StopRequest
from rlx.run.trainee import Trainee
from rlx.spec.leaves import OutsideBounds
from rlx.spec.tree import Array
from rlx.store.folder import RunFolder
from rlx.store.media import MediaFiles
from rlx.store.metrics import Meter
from rlx.store.pieces import Ring
from rlx.util.progress import warnings_as_notices


class Part(Protocol):
    """Whatever has state. A checkpoint is a dict of these, by name."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Training:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan, self._folder, self.step = plan, folder.path, 0
        self.meter, self.media = Meter(), MediaFiles(folder.media)
        self.readings = nan_guard.Readings(
            self.meter, folder.path, plan.source.runs_ahead, plan.parts.device.name != "cpu"
        )
        self._schedules = [each.schedules for each in plan.trainees if each.schedules]
        self._parts: dict[str, Part] = {
            **{k: x for n, each in enumerate(plan.trainees) for k, x in each.parts(n).items()},
            "media": self.media,
            "experience": plan.source,
            "meter": self.meter,
            "tricks": plan.tricks,
            "globals": GlobalStreams(),
            **({"tasks": plan.boundaries} if plan.boundaries else {}),
        }

    @property
    def rings(self) -> list[Ring]:
        return [each.data.ring for each in self._plan.trainees if each.data.ring is not None]

    @property
    def exact(self) -> bool:
        return self._plan.source.exact and not self._plan.tricks.lost_midway

    @contextmanager
    def with_others(self, stop: StopRequest, abandon: Callable[[RunError], None]) -> Iterator[None]:
        """Joins the run's other processes, of which there are none here."""
        yield

    def poll(self) -> None:
        """Raises an error if one of them has been lost."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        device = self._plan.parts.device
        with (
            device.activated(),
            yielding_to_others(torch.get_num_threads() if device.fastpath else 1),
            warnings_as_notices(OutsideBounds),
            self._plan.source.opened(),
        ):
            yield

    def follow_schedules(self) -> None:
        for schedules in self._schedules:
            schedules.move_to(self.step)

    def advance(self) -> bool:
        """One step of every env, or none offline, then any updates. Says if there were some."""
        before, has_learnt = self.step, False
        self.step += self._plan.source.advance(self.step, self.meter)
        for trainee in self._plan.trainees:
            if updates := trainee.data.updates_due(before, self.step):
                has_learnt = True
                trainee.data.end_rollout(self.meter)
                if trainee.addons:
                    self._learn(trainee, trainee.addons.update)
                trainee.data.before_update()
                for _ in range(updates):
                    self._learn(trainee, partial(trainee.update, taken=self._plan.metric_names))
        return has_learnt

    def gather_readings(self) -> None:
        """Brings `meter` up to date, for a row."""
        self.readings.catch_up()

    def cross_boundary(self, scores: Scores | None) -> None:
        assert self._plan.boundaries is not None
        self._plan.boundaries.cross(self.step, scores)

    def task_returns(self) -> Array:
        assert self._plan.boundaries is not None
        return self._plan.boundaries.returns

    def evaluated(self, row: dict[str, Any]) -> None:
        for trainee in self._plan.trainees:
            trainee.addons.evaluated(row)

    def finish(self) -> None:
        """The last step has been saved and logged. Only the closing evaluation follows."""

    def conclude(self, result: dict[str, Any]) -> None:
        """The run has finished with this result."""

    def state_dict(self) -> dict[str, Any]:
        unsaved = {name for each in self._plan.trainees for name in each.unsaved.changed()}
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return parts | {"unsaved": sorted(unsaved)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        for schedules in self._schedules:
            schedules.move_to(self.step - self._plan.source.stride)

    def _learn(self, trainee: Trainee, update: Callable[[int], Scalars]) -> None:
        try:
            self.readings.add(self.step, self.media.taken_from(trainee.named(update(self.step))))
        except NonFiniteLoss as error:
            raise nan_guard.explained(error, self.step, self._folder) from None
        trainee.algorithm.weights_changed()
