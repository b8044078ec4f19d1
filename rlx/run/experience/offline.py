"""Experience from a dataset, with episodes held out for validation."""

from collections.abc import Iterator

import numpy as np
import torch

from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.buffers.fixed import FixedBuffer
from rlx.device import works_in_background
from rlx.networks.given import evaluating
from rlx.reproducibility.streams import stream
from rlx.run.experience.base import Change, Experience
from rlx.run.parts import Parts
from rlx.store.metrics import Meter
from rlx.util.progress import notice

VALIDATION_STEPS, VALIDATION_BATCH = 1024, 256


class Offline(Experience):
    unit, log_every = "updates", 100

    def __init__(
        self, parts: Parts, algorithm: Algorithm, change: Change | None, steps: FixedBuffer
    ) -> None:
        super().__init__(parts, algorithm, change)
        self.buffer, self.held_out, self.nbytes = steps, None, steps.nbytes
        self.runs_ahead = works_in_background(self.device)
        episodes = len(steps.episodes()[0])
        if algorithm.held_out and episodes == 1:
            notice("The dataset has one episode, so none is held out for validation.")
        elif algorithm.held_out:
            count = min(max(round(algorithm.held_out * episodes), 1), episodes - 1)
            order = stream(parts.seed, "held out").permutation(episodes)
            self.held_out = steps.subset(np.sort(order[:count]))
            self.buffer = steps.subset(np.sort(order[count:]))
        for buffer in filter(None, (self.buffer, self.held_out)):
            buffer.gives_next_actions = algorithm.takes_next_actions
            buffer.gives_chunks_of = algorithm.takes_chunks_of

    @torch.no_grad()
    def completed(self, row: dict[str, float]) -> Scalars:
        if self.held_out is None:
            return row
        meter = Meter()
        with evaluating(self.algorithm):
            for batch in self._validation_batches(self.held_out):
                meter.add(self.algorithm.validate(batch.to(self.device)), weight=len(batch))
        return row | meter.drain()

    def _validation_batches(self, steps: FixedBuffer) -> Iterator[TimeStepBatch]:
        """The same batches each time."""
        if self.sampler.layout == "sequences":
            yield self.sampler.sample(steps, np.random.default_rng(0))
            return
        spread = np.linspace(0, len(steps) - 1, min(len(steps), VALIDATION_STEPS)).astype(int)
        for start in range(0, len(spread), VALIDATION_BATCH):
            yield steps.read(spread[start : start + VALIDATION_BATCH])
