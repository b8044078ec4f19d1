"""Where an online run steps its envs and keeps their steps. This one is on the host."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from rlx.batch import TimeStepBatch
from rlx.buffers.ring import RingBuffer
from rlx.device import CPU
from rlx.envs.info import InfoKey
from rlx.envs.native.batch import NativeBatch
from rlx.envs.native.maker import NativeMaker
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.native import NativeVector
from rlx.envs.vector.per_env import PerEnvVector
from rlx.envs.vector.protocol import Finished, VectorEnv
from rlx.networks import ActionMap
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.tree import Array, Leaves
from rlx.store.metrics import Meter

Act = Callable[[Any, Callable[[], Any]], tuple[Tensor, dict[str, Tensor]]]
"""The algorithm's `act`. It takes observations, and a way to ask which of them begin an episode."""


class Store(Protocol):
    ring: RingBuffer | None
    nbytes: int

    def open(self, stage: Stage, seed: int) -> None:
        """Makes the envs."""

    def start(self, state: dict[str, Any] | None) -> list[str]:
        """Begins their episodes, or goes on from `state`. Says why if that is not exact."""

    def step(self, act: Act) -> Sequence[Finished]:
        """Takes a step of every env, and keeps it."""

    def end_rollout(self, meter: Meter) -> None:
        """Comes before an update. `meter` gets the episodes that `step` has not given."""

    def rollout(self) -> TimeStepBatch:
        """The steps between the last two ends, with shape (T, num_envs)."""

    def unseen_info(self) -> list[InfoKey]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


class HostStore:
    """Any kind of vector env, and a ring of NumPy arrays."""

    def __init__(self, parts: Parts, task: Task, actions: ActionMap, ring: RingBuffer) -> None:
        self._parts, self._task, self._actions = parts, task, actions
        self.ring: RingBuffer | None = ring
        self._ring, self.nbytes, self._size = ring, ring.nbytes, (ring.num_envs,)
        self._device, self._updated_at, self._fresh = parts.device.torch, 0, 0

    def open(self, stage: Stage, seed: int) -> None:
        self._envs = self._vector_env(stage, seed)

    def start(self, state: dict[str, Any] | None) -> list[str]:
        if state is None:
            self._ring.begin(self._stored(self._envs.start()))
            return []
        self._updated_at = state["updated_at"]
        fresh, reasons = self._envs.load_state_dict(state["envs"])
        if fresh:
            self._ring.begin(self._stored(self._envs.start(fresh)), np.array(fresh))
        return reasons

    def step(self, act: Act) -> Sequence[Finished]:
        def act_for_envs(ahead: tuple[Leaves, Array] | None) -> tuple[Leaves, Leaves]:
            observation = tree.nest(ahead[0] if ahead else self._ring.present(), self._size)
            if self._device != CPU:
                observation = observation.to(self._device)
            chosen, extras = act(observation, ahead[1].copy if ahead else self._ring.first)
            kept: Leaves = {("extras", name): x.numpy(force=True) for name, x in extras.items()}
            action = self._actions.for_env(chosen.numpy(force=True))
            return action if isinstance(action, dict) else {(): action}, kept

        steps = self._envs.step(act_for_envs)
        if self._task.features is not None:
            final = steps.final and self._stored(steps.final)
            steps = steps._replace(observation=self._stored(steps.observation), final=final)
        self._ring.add(*steps[:-1])
        return steps.episodes

    def end_rollout(self, meter: Meter) -> None:
        self._fresh, self._updated_at = self._ring.time - self._updated_at, self._ring.time

    def rollout(self) -> TimeStepBatch:
        return self._ring.latest(self._fresh)

    def unseen_info(self) -> list[InfoKey]:
        return self._envs.totals.unseen()

    def state_dict(self) -> dict[str, Any]:
        return {"updated_at": self._updated_at, "envs": self._envs.state_dict()}

    def close(self) -> None:
        self._envs.close()

    def _stored(self, observation: Leaves) -> Leaves:
        if (features := self._task.features) is None:
            return observation
        return observation | {path: features(path, observation[path]) for path in features.paths}

    def _vector_env(self, stage: Stage, seed: int) -> VectorEnv:
        parts, task, ring = self._parts, self._task, self._ring
        layout = task.inner_spec.observation, task.spec.action, parts.env, task.info
        if parts.env.vector == "native":
            return NativeVector(native_batch(stage, parts, seed), *layout, stage.envs[0].wrappers)
        stride = ring.num_envs * parts.place.size
        return PerEnvVector(stage, *layout, seed, parts.imports, ring.time * stride, stride)


def native_batch(stage: Stage, parts: Parts, seed: int) -> NativeBatch:
    maker, size = stage.envs[0].maker, parts.env.num_envs
    assert isinstance(maker, NativeMaker)
    return NativeBatch(maker.batched(size, parts.device.torch.type), size, seed)
