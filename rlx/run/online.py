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
from rlx.envs.vector.native import NativeVector
from rlx.envs.vector.per_env import PerEnvVector
from rlx.envs.vector.protocol import VectorEnv
from rlx.errors import DataError
from rlx.normalization.normalizer import defines
from rlx.run.experience import Experience, bad_data_named
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.leaves import TensorSpec
from rlx.spec.tree import Array, Leaves
from rlx.store.metrics import Meter
from rlx.util.progress import notice


class Online(Experience):
    buffer: RingBuffer
    unit, log_every = "steps", 1000

    def __init__(self, parts: Parts, algorithm: Algorithm, task: Task, folder: Path) -> None:
        super().__init__(parts, algorithm)
        self._parts, self._task, self.num_envs = parts, task, parts.env.num_envs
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
        def act(present: Leaves | None) -> tuple[Array, dict[str, Array]]:
            observation = tree.nest(present or self.buffer.present(), (self.num_envs,))
            with torch.inference_mode():
                chosen, extras = self.algorithm.act(observation.to(self.device), step)
            kept = {name: value.numpy(force=True) for name, value in extras.items()}
            return self._actions.for_env(chosen.numpy(force=True)), kept

        try:
            *transitions, episodes = self._envs.step(act)
        except DataError:
            with bad_data_named(step + self.num_envs):  # entered only now, since it costs time
                raise
        self.buffer.add(*transitions)  # type: ignore[arg-type]
        for score, length in episodes:
            meter.add({"train/return": score, "train/length": length})
        return self.num_envs

    def before_update(self) -> None:
        self._fresh, self._updated_at = self.buffer.time - self._updated_at, self.buffer.time
        if self._follows:
            self._normalizer.observe(self.buffer.latest(self._fresh))

    def state_dict(self) -> dict[str, Any]:
        envs = self._envs.state_dict() if self.has_open_envs else self._parked
        return super().state_dict() | {"updated_at": self._updated_at, "envs": envs}

    def _open_envs(self, state: dict[str, Any] | None) -> None:
        self._envs, self.has_open_envs = self._vector_env(), True
        with bad_data_named(self.buffer.time * self.num_envs):
            if state is None:
                self.buffer.begin(self._envs.start())
                return
            fresh, reasons = self._envs.load_state_dict(state)
            if fresh:
                self.buffer.begin(self._envs.start(fresh), np.array(fresh))
        if reasons:
            notice(" ".join([*reasons, "This resume is not exact."]))
            self.exact = False

    def _vector_env(self) -> VectorEnv:
        parts, action, make = self._parts, self._task.spec.action, self._task.make_env
        assert isinstance(action, TensorSpec)
        assert make is not None
        specs = self.buffer.frame_spec.observation, action
        if parts.env.vector == "native":
            return NativeVector(
                self._task.native_batch(parts), *specs, parts.env, self.buffer.stack
            )
        return PerEnvVector(make, *specs, parts.env, parts.seed, parts.imports)
