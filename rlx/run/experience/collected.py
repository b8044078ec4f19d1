"""Batches and rollouts of the steps that an algorithm has taken itself."""

from functools import cached_property

import numpy as np
import torch

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.normalization.normalizer import defines
from rlx.run.experience.base import Change, Experience
from rlx.run.parts import Parts
from rlx.run.ranks.statistics import of_all_ranks
from rlx.store.metrics import Meter


class Collected(Experience):
    def __init__(self, parts: Parts, algorithm: Algorithm, change: Change | None) -> None:
        super().__init__(parts, algorithm, change)
        self._parts, self.num_envs, self.processes = parts, parts.env.num_envs, parts.place.size
        self._is_mixed, self._normalizer = (
            bool(parts.batch.offline_share),
            algorithm.policy.normalizer,
        )
        self._follows = defines(type(self._normalizer), "observe")
        self._observes_batches = self._follows and (self._is_mixed or self.sampler.changes_steps)

    def sample(self, count: int = 1) -> TimeStepBatch:
        if self.ring is None or (self._change and not self._parts.buffer.is_replay):
            return self._some_of(self.rollout(), count, self.rng)
        batch = super().sample(count)
        if self._observes_batches:
            shape = -(-len(batch) // self.num_envs), self.num_envs
            steps = batch.to("cpu")[np.resize(np.arange(len(batch)), shape)]
            steps.truncated.fill_(True)
            self._normalizer.observe_drawn(self._for_normalizer(steps))
        return batch

    def rollout(self) -> TimeStepBatch:
        steps = self._changed_rollout if self._change else self._new_steps().to(self.device)
        return self._augmented(steps, steps.reward.numel())

    @cached_property
    def _changed_rollout(self) -> TimeStepBatch:
        """Once for each rollout, since an add-on may count what it sees."""
        assert self._change is not None
        steps = self.raw_rollout()
        if not self._parts.buffer.is_replay:
            return self._change(steps)
        rows = np.arange(steps.reward.numel())  # in the shape that its batches have
        return self._change(steps[np.divmod(rows, self.num_envs)])[rows.reshape(steps.batch_size)]

    def raw_rollout(self) -> TimeStepBatch:
        steps = self._new_steps().to(self.device)
        return steps[np.arange(len(steps))] if self.ring is None else steps  # always a copy

    def raw_steps(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        if self.ring is None:
            return self._some_of(self._new_steps(), count, rng)
        if self._parts.buffer.is_replay:
            return super().raw_steps(count, rng)
        back = rng.integers(self.algorithm.cadence.every, size=count * self.sampler.size)
        return self.ring.read(len(self.ring) - 1 - back).to(self.device)

    def end_rollout(self, meter: Meter) -> None:
        vars(self).pop("_changed_rollout", None)

    def before_update(self) -> None:
        if self._follows:  # its statistics must be of what is learnt from
            steps = self._changed_rollout if self._change else self._new_steps()
            self._normalizer.observe(self._for_normalizer(steps.to("cpu")))

    def _for_normalizer(self, steps: TimeStepBatch) -> TimeStepBatch:
        """One that does not merge its statistics with the other ranks' gets their steps too."""
        if self.processes == 1 or self._normalizer.is_shared:
            return steps
        return of_all_ranks(steps)

    def _new_steps(self) -> TimeStepBatch:
        """Those between the last two ends of a rollout, with shape (T, num_envs)."""
        raise NotImplementedError

    def _some_of(
        self, rollout: TimeStepBatch, count: int, rng: np.random.Generator
    ) -> TimeStepBatch:
        drawn = rng.integers(rollout.batch_size, size=(count * self.sampler.size, 2))
        return rollout[tuple(torch.from_numpy(drawn.T))]
