"""Experience from envs: acting, and storing each step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.buffers.options import Replay
from rlx.buffers.ring import RingBuffer
from rlx.envs.vector.per_env import PerEnvVector
from rlx.errors import DataError, RunError
from rlx.normalization.normalizer import defines
from rlx.run.experience import Experience
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.leaves import TensorSpec
from rlx.store.metrics import Meter
from rlx.util.progress import notice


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
    def opened(self, state: dict[str, Any] | None) -> Iterator[None]:
        try:
            with super().opened(state):
                if state is not None:
                    self._updated_at = state["updated_at"]
                self._open_envs(state and state["envs"])
                yield
        finally:
            self.close_envs()

    def close_envs(self) -> None:
        if self.has_open_envs:
            self.has_open_envs = False
            self._envs.close()

    @contextmanager
    def without_envs(self) -> Iterator[None]:
        self._parked = self._envs.state_dict()
        self.close_envs()
        yield
        self._open_envs(self._parked)

    def advance(self, step: int, meter: Meter) -> int:
        observation = tree.nest(self.buffer.present(), (self._envs.size,)).to(self.device)
        with torch.inference_mode():
            chosen, extras = self.algorithm.act(observation, step)
        action = self._actions.for_env(chosen.numpy(force=True))
        try:
            reward, terminated, truncated, seen, final, episodes = self._envs.step(action)
        except DataError as error:
            raise _bad_data(step + self._envs.size, error) from error
        kept = {name: value.numpy(force=True) for name, value in extras.items()}
        self.buffer.add(action, reward, terminated, truncated, seen, final, kept)
        for score, length in episodes:
            meter.add({"train/return": score, "train/length": length})
        return self._envs.size

    def before_update(self) -> None:
        self._fresh, self._updated_at = self.buffer.time - self._updated_at, self.buffer.time
        if self._follows:
            self._normalizer.observe(self.buffer.latest(self._fresh))

    def state_dict(self) -> dict[str, Any]:
        envs = self._envs.state_dict() if self.has_open_envs else self._parked
        return super().state_dict() | {"updated_at": self._updated_at, "envs": envs}

    def _open_envs(self, state: dict[str, Any] | None) -> None:
        parts, action, make = self._parts, self._task.spec.action, self._task.make_env
        assert isinstance(action, TensorSpec)
        assert make is not None
        observation = self.buffer.frame_spec.observation
        self._envs = PerEnvVector(make, observation, action, parts.env, parts.seed, parts.imports)
        self.has_open_envs = True
        try:
            if state is None:
                self.buffer.begin(self._envs.start())
            else:
                self._restore(state)
        except DataError as error:
            raise _bad_data(self.buffer.time * self._envs.size, error) from error

    def _restore(self, state: dict[str, Any]) -> None:
        lost, attributes = self._envs.load_state_dict(state)
        if attributes:
            notice(
                f"Replaying the episode did not bring back {', '.join(attributes)}, so this resume "
                "is not exact. What lasts across episodes needs state_dict and load_state_dict."
            )
        if lost:
            notice(
                f"{len(lost)} of {self._envs.size} envs did not repeat their episode from its "
                "seed and actions. They start fresh episodes, so this resume is not exact."
            )
            self.buffer.begin(self._envs.start(lost), np.array(lost))
        self.exact &= not (lost or attributes)


def _bad_data(step: int, error: DataError) -> RunError:
    return RunError(f"At step {step}, the env gave bad data: {error}")
