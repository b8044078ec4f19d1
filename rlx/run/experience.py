"""Where an algorithm's data comes from: envs or a dataset, through a buffer and a sampler."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.buffers.fixed import FixedBuffer
from rlx.buffers.mirror import Mirror, is_worth_mirroring
from rlx.buffers.options import Replay
from rlx.buffers.ring import RingBuffer
from rlx.buffers.samplers import joined_samples, layout_of
from rlx.envs.fleet import Fleet
from rlx.errors import DataError, RunError
from rlx.normalization.normalizer import defines
from rlx.progress import notice
from rlx.reproducibility.streams import stream
from rlx.run.metrics import Meter
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.leaves import TensorSpec

VALIDATION_STEPS, VALIDATION_BATCH = 1024, 256


class Experience:
    """Offline and online runs differ here, and not in the loop."""

    buffer: Buffer
    unit: str
    log_every: int
    runs_ahead = False  # of the device: an env's next step needs its answer, and a dataset does not

    def __init__(self, parts: Parts, algorithm: Algorithm) -> None:
        self.algorithm, self.sampler, self.device = algorithm, parts.batch, parts.device.torch
        self.rng = stream(parts.seed, "batches")

    @cached_property
    def _sampled(self) -> Buffer:
        mirrored = is_worth_mirroring(self.buffer, self.device)
        return Mirror(self.buffer, self.device) if mirrored else self.buffer

    def sample(self, count: int = 1) -> TimeStepBatch:
        return joined_samples(self.sampler, self._sampled, self.rng, count).to(self.device)

    def rollout(self) -> TimeStepBatch:
        raise RunError("A dataset has no rollouts. Use data.sample().")

    @contextmanager
    def opened(self, state: dict[str, Any] | None) -> Iterator[bool]:
        """Starts, or carries on from `state`, and says whether that was exact."""
        if state is not None:
            self.rng.bit_generator.state = state["rng"]
        yield True

    def advance(self, step: int, meter: Meter) -> int:
        """Gathers what the next step brings, and says by how much the step count grows."""
        return 1

    def before_update(self) -> None:
        pass

    def validate(self) -> Scalars:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}


class Offline(Experience):
    unit, log_every = "updates", 100

    def __init__(self, parts: Parts, algorithm: Algorithm, steps: FixedBuffer) -> None:
        super().__init__(parts, algorithm)
        self.buffer, self.held_out = steps, None
        self.runs_ahead = self.device.type == "cuda"
        episodes = len(steps.episodes()[0])
        if algorithm.held_out and episodes == 1:
            notice("The dataset has one episode, so none is held out for validation.")
        elif algorithm.held_out:
            count = min(max(round(algorithm.held_out * episodes), 1), episodes - 1)
            order = stream(parts.seed, "held out").permutation(episodes)
            self.held_out = steps.subset(np.sort(order[:count]))
            self.buffer = steps.subset(np.sort(order[count:]))

    @torch.no_grad()
    def validate(self) -> Scalars:
        if self.held_out is None:
            return {}
        meter = Meter()
        self.algorithm.eval()
        for batch in self._validation_batches(self.held_out):
            meter.add(self.algorithm.validate(batch.to(self.device)), weight=len(batch))
        self.algorithm.train()
        return meter.drain()

    def _validation_batches(self, steps: FixedBuffer) -> Iterator[TimeStepBatch]:
        """The same batches each time."""
        if layout_of(self.sampler) == "sequences":
            yield self.sampler.sample(steps, np.random.default_rng(0))
            return
        spread = np.linspace(0, len(steps) - 1, min(len(steps), VALIDATION_STEPS)).astype(int)
        for start in range(0, len(spread), VALIDATION_BATCH):
            yield steps.read(spread[start : start + VALIDATION_BATCH])


class Online(Experience):
    buffer: RingBuffer
    unit, log_every = "steps", 1000

    def __init__(self, parts: Parts, algorithm: Algorithm, task: Task, folder: Path) -> None:
        super().__init__(parts, algorithm)
        self._parts, self._task = parts, task
        layout = task.inner_spec, parts.wrapper.stack, parts.env.num_envs
        if isinstance(parts.buffer, Replay):
            self.buffer = parts.buffer.ring(*layout, parts.steps, folder)
        else:
            self.buffer = parts.buffer.ring(*layout, algorithm.cadence.every)
        self._actions = algorithm.policy.actions
        self._normalizer: Any = algorithm.policy.normalizer
        self._follows = defines(type(self._normalizer), "observe")
        self._updated_at = self._fresh = 0

    def rollout(self) -> TimeStepBatch:
        return self.buffer.latest(self._fresh).to(self.device)

    @contextmanager
    def opened(self, state: dict[str, Any] | None) -> Iterator[bool]:
        parts, action = self._parts, self._task.spec.action
        assert isinstance(action, TensorSpec)
        observation = self.buffer.frame_spec.observation
        make = self._task.training_env()
        self._fleet = Fleet(make, observation, action, parts.env, parts.seed, parts.imports)
        try:
            with super().opened(state):
                try:
                    exact = self._start() if state is None else self._restore(state)
                except DataError as error:
                    raise _bad_data(self.buffer.time * self._fleet.size, error) from error
                yield exact
        finally:
            self._fleet.close()

    def advance(self, step: int, meter: Meter) -> int:
        observation = tree.nest(self.buffer.present(), (self._fleet.size,)).to(self.device)
        with torch.inference_mode():
            chosen, extras = self.algorithm.act(observation, step)
        action = self._actions.for_env(chosen.numpy(force=True))
        try:
            reward, terminated, truncated, seen, final, episodes = self._fleet.step(action)
        except DataError as error:
            raise _bad_data(step + self._fleet.size, error) from error
        kept = {name: value.numpy(force=True) for name, value in extras.items()}
        self.buffer.add(action, reward, terminated, truncated, seen, final, kept)
        for score, length in episodes:
            meter.add({"train/return": score, "train/length": length})
        return self._fleet.size

    def before_update(self) -> None:
        self._fresh, self._updated_at = self.buffer.time - self._updated_at, self.buffer.time
        if self._follows:
            self._normalizer.observe(self.buffer.latest(self._fresh))

    def state_dict(self) -> dict[str, Any]:
        own = {"updated_at": self._updated_at, "envs": self._fleet.state_dict()}
        return super().state_dict() | own

    def _start(self) -> bool:
        self.buffer.begin(self._fleet.start())
        return True

    def _restore(self, state: dict[str, Any]) -> bool:
        self._updated_at = state["updated_at"]
        if lost := self._fleet.load_state_dict(state["envs"]):
            notice(
                f"{len(lost)} of {self._fleet.size} envs did not repeat their episode from its "
                "seed and actions. They start fresh episodes, so this resume is not exact."
            )
            self.buffer.begin(self._fleet.start(lost), np.array(lost))
        return not lost


def _bad_data(step: int, error: DataError) -> RunError:
    return RunError(f"At step {step}, the env gave bad data: {error}")
