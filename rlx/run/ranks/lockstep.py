"""What every rank does alike, at the same step."""

from collections.abc import Callable
from typing import Any

from torch import nn

from rlx.algorithms import Scalars
from rlx.evaluation.scored_envs import Scores
from rlx.ranks.group import Group, gathered
from rlx.run.plan import Plan
from rlx.run.ranks.statistics import LayerStatistics, checksums
from rlx.run.trainee import Trainee
from rlx.run.training import Training
from rlx.store.folder import RunFolder
from rlx.store.tensor_files import fingerprint
from rlx.util.config_keys import flat, within

OWN_TO_A_RANK = "logger", "label", "secrets", "imports"


class Lockstep(Training):
    group: Group

    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        super().__init__(plan, folder)
        (self._trainee,), self.advances = plan.trainees, 0
        self._has_learnt = False
        self._modules = nn.ModuleDict({"algo": self._trainee.algorithm})
        self._modules["addons"] = nn.ModuleList(self._trainee.addons)
        self._statistics = LayerStatistics([self._trainee.algorithm, *self._trainee.addons])

    def train_until(self, step: int) -> None:
        """An add-on that asks to stop, on any rank, ends it sooner."""
        while self.step < step:
            self.follow_schedules()
            has_learnt, self.advances = super().advance(), self.advances + 1
            if (
                has_learnt
                and self._trainee.addons
                and gathered(bool(self._plan.stopping.asked)).any()
            ):
                return

    def cross_boundary(self, scores: Scores | None) -> None:
        """A method that changes weights there draws from each rank's stream, so rank 0's stand."""
        self.follow_schedules()
        super().cross_boundary(scores)
        for weight in self._trainee.algorithm.parameters():
            self.group.broadcast(weight.detach())
        self._trainee.algorithm.weights_changed()

    def weights(self) -> dict[str, int]:
        return checksums({k: x for k, x in self._modules.named_parameters() if x.requires_grad})

    def new_weights(self) -> dict[str, int]:
        """Empty if there has been no update since the last call."""
        has_learnt, self._has_learnt = self._has_learnt, False
        return self.weights() if has_learnt else {}

    def settings(self) -> dict[str, Any]:
        return {k: x for k, x in flat(self._plan.config).items() if not within(k, *OWN_TO_A_RANK)}

    def _learn(self, trainee: Trainee, update: Callable[[int], Scalars]) -> None:
        super()._learn(trainee, update)
        self._statistics.average()
        self._has_learnt = True


def fingerprints(state: dict[str, Any]) -> dict[str, str]:
    return {name: fingerprint(value) for name, value in state.items()}
