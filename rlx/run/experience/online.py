"""Experience from envs: acting, and storing each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.device import sent
from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.info import never_given
from rlx.errors import ConfigError, DataError, RunError
from rlx.fastpath.tricks import Tricks
from rlx.reproducibility.streams import derive_seed, seeded_globals
from rlx.run.experience.base import Change
from rlx.run.experience.collected import Collected
from rlx.run.experience.compiled_store import CompiledStore
from rlx.run.experience.device_store import DeviceStore
from rlx.run.experience.store import HostStore, Store
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.samplers.uniform import mixed_samples
from rlx.store.metrics import Meter
from rlx.util.metric_names import info_metric
from rlx.util.progress import notice


class Online(Collected):
    """`dataset` has a share in each batch, or holds an add-on's demonstrations."""

    def __init__(
        self,
        parts: Parts,
        algorithm: Algorithm,
        change: Change | None,
        task: Task,
        folder: Path,
        dataset: Buffer | None,
        tricks: Tricks,
    ) -> None:
        super().__init__(parts, algorithm, change)
        self._task, self._dataset = task, dataset
        self.store: Store
        is_on_device = DeviceStore.can_hold(task, algorithm)
        if is_on_device and parts.device.compile:
            self.store = CompiledStore(parts, task, algorithm, tricks, self._act_at, self._now)
        elif is_on_device:
            self.store = DeviceStore(parts, task, algorithm)
        else:
            wanted = parts.continual.kind.steps_wanted(**parts.continual.keys)
            rollout = max(algorithm.cadence.every, wanted and wanted + self.num_envs)
            layout = task.stored_spec, task.wrappers.stack, self.num_envs
            self.buffer = ring = parts.buffer.ring(*layout, rollout, folder)
            self.store = HostStore(parts, task, algorithm.policy.actions, ring)
        self.ring, self.nbytes = self.store.ring, self.store.nbytes
        self.metrics = self.metrics | {metric_of(key.name) for key, _ in task.info.keys}
        self._has_carry = bool(algorithm.policy.initial_carry(1) or algorithm.carry.names)
        self._inference_mode = torch.inference_mode()  # made once, since that takes time
        self._step = self._stage = self._stage_began = self._refilled_at = 0
        self.returns = np.zeros((len(parts.tasks.order), 2))  # each task's sum and count
        self._parked: dict[str, Any] | None = None  # the store's state, while its envs are closed

    def dataset_steps(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        if self._dataset is None:
            raise ConfigError(
                "For demonstrations, an add-on's class must have needs_dataset = True."
            )
        return self._uniform(self._dataset, count, rng)

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            with super().opened():
                self._open_envs()
                yield
        finally:
            self.close_envs()

    def close_envs(self) -> None:
        if self.has_open_envs:
            self.has_open_envs = False
            self.store.close()

    @contextmanager
    def without_envs(self) -> Iterator[None]:
        self._parked = self.store.state_dict()
        self.close_envs()
        yield
        self._open_envs()

    def advance(self, step: int, meter: Meter) -> int:
        def act(observation: Any, first: Callable[[], Any]) -> Any:
            with self._inference_mode:
                return self._act_at(observation, first, step)

        self._step = step + self.stride
        try:
            episodes = self.store.step(act)
        except ForbiddenAction as error:
            raise RunError(f"At step {step}, the algorithm ignored the mask. {error}") from error
        except DataError:
            with self._bad_data_named("At"):  # entered only now, since it costs time
                raise
        for score, length, info, member in episodes:
            if len(self.returns):
                self.returns[self._stage + member] += score, 1
            meter.add({"train/return": score, "train/length": length})
            meter.add({metric_of(name): value for name, value in info.items()})
        return self.stride

    def steps_of_task(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        """Up to `count` different ones, of the present task's that the buffer still holds."""
        ring = self.ring
        assert ring is not None
        held = min((ring.time - self._stage_began) * self.num_envs, len(ring))
        back = rng.choice(held, min(count, held), replace=False)
        return ring.read(len(ring) - 1 - back).to(self.device)

    def next_task(self, step: int) -> None:
        """The episodes under way end as timeouts."""
        assert self.ring is not None
        self._stage, self._stage_began = self._stage + 1, self.ring.time
        if self._task.stages[self._stage].seamless:
            return
        self.close_envs()
        self._open_envs()
        if self._parts.buffer.is_replay and not self._parts.tasks.keep_replay:
            self.ring.clear()
            self.sampler.clear()
            self._refilled_at = step + self.algorithm.cadence.start

    def updates_due(self, before: int, after: int) -> int:
        return super().updates_due(before, after) if after >= self._refilled_at else 0

    def end_rollout(self, meter: Meter) -> None:
        super().end_rollout(meter)
        try:
            self.store.end_rollout(meter)
        except DataError:
            with self._bad_data_named("By"):
                raise

    def completed(self, row: dict[str, float]) -> Scalars:
        unseen = {metric_of(key.name) for key in self.store.unseen_info()}
        return {name: value for name, value in row.items() if name not in unseen}

    def conclude(self) -> None:
        for key in self.store.unseen_info():
            notice(never_given("env.info_keys", key.path, self._task.info.given))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "store": self._parked or self.store.state_dict(),
            "step": self._step,
            "stage": [self._stage, self._stage_began, self._refilled_at],
            "returns": self.returns,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._parked, self._step, self.returns = state["store"], state["step"], state["returns"]
        self._stage, self._stage_began, self._refilled_at = state["stage"]

    def _act_at(self, observation: Any, first: Callable[[], Any], step: int) -> Any:
        if self._has_carry:
            self.algorithm.forget(sent(torch.as_tensor(first()), self.device))
        return self.algorithm.act(observation, step)

    def _now(self) -> int:
        """The step that `advance` is taking."""
        return self._step - self.stride

    def _new_steps(self) -> TimeStepBatch:
        return self.store.rollout()

    def _drawn(self, count: int) -> TimeStepBatch:
        if not self._is_mixed:
            return super()._drawn(count)
        assert self.ring is not None
        assert self._dataset is not None
        # Not from a mirror on the device, since the two halves are joined on the host.
        online, prior = self._for_sampler(self.ring), self._for_sampler(self._dataset)
        return mixed_samples(self.sampler, online, prior, self.rng, count)

    def _open_envs(self) -> None:
        seed, number = self._parts.own_seed, self._stage
        # Bringing envs back must not draw from the run's global generators.
        with seeded_globals(seed, "training") if self._parked else nullcontext():
            own_seed = derive_seed(seed, f"task {number}") if number else seed
            self.store.open(self._task.stages[number], own_seed)
            self.has_open_envs = True
            with self._bad_data_named("At"):
                reasons, self._parked = self.store.start(self._parked), None
        if reasons:
            notice(" ".join([*reasons, "This resume is not exact."]))
            self.exact = False

    @contextmanager
    def _bad_data_named(self, word: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise RunError(f"{word} step {self._step}, the env gave bad data: {error}") from error


def metric_of(info_key: str) -> str:
    return f"train/{info_metric('train', info_key)}"
