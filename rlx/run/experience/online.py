"""Experience from envs: acting, and storing each step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm, Scalars
from rlx.batch import TimeStepBatch
from rlx.buffers import Buffer
from rlx.buffers.options import Replay
from rlx.buffers.ring import RingBuffer
from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.info import never_given
from rlx.envs.vector.native import NativeVector
from rlx.envs.vector.per_env import PerEnvVector
from rlx.envs.vector.protocol import VectorEnv
from rlx.errors import DataError, RunError
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import derive_seed
from rlx.run.experience.base import Experience, bad_data_named
from rlx.run.parts import Parts, class_of
from rlx.run.task import Task, native_batch
from rlx.samplers.prioritized import Prioritized
from rlx.samplers.uniform import mixed_samples
from rlx.spec import tree
from rlx.spec.tree import Array, Leaves
from rlx.store.metrics import Meter
from rlx.util.metric_names import info_metric
from rlx.util.progress import notice

LEAST_SAMPLED = 4096


def metric_of(info_key: str) -> str:
    return f"train/{info_metric('train', info_key)}"


def _sampled(parts: Parts) -> int:
    """The steps that a continual method may ask for, which one rollout may be too short to give."""
    if not class_of(parts.continual).calls_policy:
        return 0
    keys = getattr(parts.continual, "keywords", {})
    return int(max(LEAST_SAMPLED, keys.get("keep", 0), keys.get("samples", 0))) + parts.env.num_envs


class Online(Experience):
    buffer: RingBuffer
    unit = "steps"

    def __init__(
        self,
        parts: Parts,
        algorithm: Algorithm,
        task: Task,
        folder: Path,
        prior: Buffer | None = None,
    ) -> None:
        super().__init__(parts, algorithm)
        self._parts, self._task, self.num_envs = parts, task, parts.env.num_envs
        layout = task.inner_spec, parts.wrapper.stack, parts.env.num_envs
        if isinstance(parts.buffer, Replay):
            self.buffer = parts.buffer.ring(*layout, parts.steps, folder)
        else:
            self.buffer = parts.buffer.ring(*layout, max(algorithm.cadence.every, _sampled(parts)))
        self._prior = prior
        self.metrics = self.metrics | {metric_of(key.name) for key, _ in task.info.keys}
        self._actions = algorithm.policy.actions
        self._normalizer: Any = algorithm.policy.normalizer
        self._follows = defines(type(self._normalizer), "observe")
        is_not_as_collected = prior is not None or getattr(self.sampler, "changes_steps", False)
        self._observes_batches = self._follows and is_not_as_collected
        self._has_memory = algorithm.policy.actor.encoder.recurrent
        self._updated_at = self._fresh = 0
        self._stage = self._stage_began = self._refilled_at = 0
        self.returns = np.zeros((len(parts.tasks.order), 2))  # each task's sum and count

    def sample(self, count: int = 1) -> TimeStepBatch:
        if self._prior is None:
            batch = super().sample(count)
        else:  # not from a mirror on the device, since the two halves are joined on the host
            batch = mixed_samples(self.sampler, self.buffer, self._prior, self.rng, count)
        if self._observes_batches:
            rows = np.resize(
                np.arange(len(batch)), (-(-len(batch) // self.num_envs), self.num_envs)
            )
            drawn = batch.to("cpu")[rows]
            drawn.truncated.fill_(True)
            self._normalizer.observe_drawn(drawn)
        return batch.to(self.device)

    def rollout(self) -> TimeStepBatch:
        return self.buffer.latest(self._fresh).to(self.device)

    @contextmanager
    def opened(self, state: dict[str, Any] | None) -> Iterator[None]:
        try:
            with super().opened(state):
                if state is not None:
                    self._updated_at = state["updated_at"]
                    if len(self.returns):
                        self._stage, self._stage_began, self._refilled_at = state["stage"]
                        self.returns = state["returns"]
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
        def act(ahead: tuple[Leaves, Array] | None) -> tuple[Leaves, Leaves]:
            observation = tree.nest(ahead[0] if ahead else self.buffer.present(), (self.num_envs,))
            with torch.inference_mode():
                if self._has_memory:
                    first = ahead[1] if ahead else self.buffer.first()
                    self.algorithm.forget(self.algorithm.tensor(first))
                chosen, extras = self.algorithm.act(observation.to(self.device), step)
            kept: Leaves = {("extras", name): x.numpy(force=True) for name, x in extras.items()}
            action = self._actions.for_env(chosen.numpy(force=True))
            return action if isinstance(action, dict) else {(): action}, kept

        try:
            *transitions, episodes = self._envs.step(act)
        except ForbiddenAction as error:
            raise RunError(f"At step {step}, the algorithm ignored the mask. {error}") from error
        except DataError:
            with bad_data_named(step + self.num_envs):  # entered only now, since it costs time
                raise
        self.buffer.add(*transitions)  # type: ignore[arg-type]
        for score, length, info, member in episodes:
            if len(self.returns):
                self.returns[self._stage + member] += score, 1
            meter.add({"train/return": score, "train/length": length})
            meter.add({metric_of(name): value for name, value in info.items()})
        return self.num_envs

    def steps_of_task(self, count: int, rng: np.random.Generator) -> TimeStepBatch:
        """Up to `count` different ones, of the present task's that the buffer still holds."""
        held = min((self.buffer.time - self._stage_began) * self.num_envs, len(self.buffer))
        back = rng.choice(held, min(count, held), replace=False)
        return self.buffer.read(len(self.buffer) - 1 - back).to(self.device)

    def next_task(self, step: int) -> None:
        """The episodes under way end as timeouts."""
        self._stage, self._stage_began = self._stage + 1, self.buffer.time
        if self._task.stages[self._stage].seamless:
            return
        self.close_envs()
        self._open_envs(None)
        if isinstance(self._parts.buffer, Replay) and not self._parts.tasks.keep_replay:
            self.buffer.clear()
            self._refilled_at = step + self.algorithm.cadence.start
            if isinstance(self.sampler, Prioritized):
                self.sampler.clear()

    def updates_due(self, before: int, after: int) -> int:
        return super().updates_due(before, after) if after >= self._refilled_at else 0

    def completed(self, row: dict[str, float]) -> Scalars:
        unseen = {metric_of(key.name) for key in self._envs.totals.unseen()}
        return {name: value for name, value in row.items() if name not in unseen}

    def conclude(self) -> None:
        for key in self._envs.totals.unseen():
            notice(never_given("env.info_keys", key.path, self._task.info.given))

    def before_update(self) -> None:
        self._fresh, self._updated_at = self.buffer.time - self._updated_at, self.buffer.time
        if self._follows:
            self._normalizer.observe(self.buffer.latest(self._fresh))

    def state_dict(self) -> dict[str, Any]:
        envs = self._envs.state_dict() if self.has_open_envs else self._parked
        return super().state_dict() | {
            "updated_at": self._updated_at,
            "envs": envs,
            "stage": [self._stage, self._stage_began, self._refilled_at],
            "returns": self.returns,
        }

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
        parts, task = self._parts, self._task
        stage, number = task.stages[self._stage], self._stage
        seed = derive_seed(parts.seed, f"task {number}") if number else parts.seed
        layout = self.buffer.frame_spec.observation, task.spec.action, parts.env, task.info
        if parts.env.vector == "native":
            (make_env,) = stage.envs
            return NativeVector(native_batch(make_env, parts, seed), *layout, make_env.wrappers)
        return PerEnvVector(stage, *layout, seed, parts.imports, self.buffer.time * self.num_envs)
