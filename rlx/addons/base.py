"""What a run asks of an add-on, and what it gives one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from rlx import algorithms
from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.envs.info import entry
from rlx.errors import ConfigError
from rlx.learner.learner import Term
from rlx.networks import Policy
from rlx.ranks.group import gathered

SOURCES = "rollouts", "replay", "dataset"


@dataclass(frozen=True, kw_only=True)
class Setup(algorithms.Setup):
    """What the algorithm was built from, with an `rng` of the add-on's own."""

    name: str  # as `addons` lists it
    algorithm: Algorithm
    stop: Callable[[str], None]

    def summed(self, values: ArrayLike) -> NDArray[np.float64]:
        """Their sums over the run's processes. Call it at every `update`, or at none."""
        total: NDArray[np.float64] = gathered(values).sum(0)
        return total


class Data(Protocol):
    """Steps as the env or dataset gave them, on the run's device. Drawing them changes no batch
    of the algorithm's."""

    def sample(self, count: int = 1) -> TimeStepBatch:
        """`count` times `batch.size` single steps, of those that the algorithm learns from."""

    def rollout(self) -> TimeStepBatch:
        """The steps since the last call of `update`, with shape (T, num_envs)."""

    def demonstrations(self, count: int = 1) -> TimeStepBatch:
        """As `sample`, from the dataset, for an add-on that `needs_dataset`."""


class Addon(nn.Module):
    """An idea that works with any algorithm. A checkpoint holds its `state_dict` and `rng`."""

    learns_from: ClassVar[Sequence[str]] = SOURCES  # any of these
    needs_dataset: ClassVar[bool] = False
    follows_episodes: ClassVar[bool] = False  # across rollouts, so that none may be paused
    calls_policy: ClassVar[bool] = True  # in `loss`, on single steps, which memory rules out
    info_keys: Sequence[str] = ()  # entries of the env's info that its batches must have

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.rng = setup, setup.rng

    def update(self, data: Data, step: int) -> Scalars:
        """Comes before the algorithm's updates. Whatever it returns is logged."""
        return {}

    def batch(self, batch: TimeStepBatch) -> TimeStepBatch:
        """Takes a copy of whatever the algorithm is about to learn from, without gradients."""
        return batch

    def loss(self, batch: TimeStepBatch) -> Tensor:
        """Is added to the loss that trains the actor, with new steps for each gradient step."""
        raise NotImplementedError

    def evaluated(self, row: Mapping[str, float]) -> None:
        """Takes each evaluation's row of `metrics.jsonl`."""

    def end_task(self) -> None:
        """Called between two tasks. Weights that it changes are copied to the target networks."""

    def stop(self, reason: str) -> None:
        """Ends the run as `finished`, before its next step."""
        self.setup.stop(str(reason) or self.setup.name)

    @property
    def policy(self) -> Policy:
        return self.setup.algorithm.trained_policy

    def features(self, observation: Any) -> Tensor:
        """What the actor's encoder makes of raw observations, with gradients."""
        features: Tensor = self.policy.actor.encoder(self.policy.normalizer(observation))
        return features

    def normal(self, *shape: int) -> Tensor:
        """Standard normal noise from the add-on's own stream, on the run's device."""
        return self.tensor(self.rng.standard_normal(shape, dtype=np.float32))

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return self.setup.algorithm.tensor(array)

    @classmethod
    def has(cls, hook: str) -> bool:
        """A run spends no time on the others."""
        return getattr(cls, hook) is not getattr(Addon, hook)

    def term(self, sample: Callable[[], TimeStepBatch], tasks_ended: int) -> Term | None:
        """What it adds to the actor's loss from now on."""
        return Term(self.setup.name, self.loss, sample) if self.has("loss") else None


def info_entry(batch: TimeStepBatch, key: str) -> Tensor:
    """An entry of the env's info, by its dotted path. It is 0 at a step that lacked it."""
    if (values := entry(batch.info, key)) is None:
        raise ConfigError(f"The steps lack info[{key!r}]. Add it to the add-on's info_keys.")
    found: Tensor = values
    return found
