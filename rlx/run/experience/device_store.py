"""The store for an env in torch. Its rollout stays on the device, and is read once an update."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from rlx.algorithms import Algorithm
from rlx.batch import StepType, TimeStepBatch
from rlx.buffers.ring import RingBuffer
from rlx.envs.gym_values import pick
from rlx.envs.info import InfoKey
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.protocol import SOURCE, Checks, Finished
from rlx.errors import DataError, mismatch
from rlx.run.experience.store import Act, native_batch
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.env_spec import tensor_leaves
from rlx.store.metrics import Meter
from rlx.util import unsigned
from rlx.util.memory import require_memory

Tensors = dict[tree.Path, Tensor]
NO_FINAL = "An episode ended in same-step autoreset mode, but info had no 'final_obs'."


class DeviceStore:
    ring: RingBuffer | None = None

    def __init__(self, parts: Parts, task: Task, algorithm: Algorithm) -> None:
        self._parts, self._actions = parts, algorithm.policy.actions
        self._action_dtype = task.spec.action.dtype
        self.num_envs, self.device = parts.env.num_envs, parts.device.torch
        self._spec, self._leaves = task.inner_spec, tensor_leaves(task.inner_spec.observation)
        self._length, self._time = algorithm.cadence.every // self.num_envs, 0
        row = sum(leaf.shape.numel() * leaf.dtype.itemsize for leaf in self._leaves.values())
        self.nbytes: int = 2 * row * algorithm.cadence.every
        if self.device.type == "cpu":
            require_memory(self.nbytes, "The rollout", "Lower algo.rollout_steps or env.num_envs.")
        self._checks = Checks(self._leaves)
        self._columns: Tensors = {}  # each (rollout steps, envs, ...)
        self._cells: dict[tree.Path, Sequence[Tensor]] = {}  # their rows, since indexing is slow

    @staticmethod
    def can_hold(task: Task, algorithm: Algorithm) -> bool:
        """Masks, info, stacks and nested actions are made in NumPy, and replay is on the host."""
        is_plain = not (task.wrappers.mask or task.info.size or task.wrappers.stack > 1)
        is_plain &= task.features is None
        is_plain &= algorithm.policy.actions.kind != "nested parts"
        return task.in_torch and is_plain and algorithm.learns_from == "rollouts"

    def open(self, stage: Stage, seed: int) -> None:
        self._batch = native_batch(stage, self._parts, seed)

    def start(self, state: dict[str, Any] | None) -> list[str]:
        reason = None if state is None else self._batch.load_state_dict(state["native"])
        if state is not None:
            for self._time in range(state["time"]):
                self._put({key: column[self._time] for key, column in state["columns"].items()})
            self._time = state["time"]
            self._present = {path: x.to(self.device) for path, x in state["present"].items()}
            self._score, self._age = (x.to(self.device) for x in state["episodes"])
        if state is None or reason:
            self._present = self._seen(self._batch.reset()[0])
            self._score = torch.zeros(self.num_envs, device=self.device)
            self._age = torch.zeros_like(self._score, dtype=torch.int64)
        if reason and self._time:
            self._columns["truncated",][self._time - 1] = True
        return [reason] if reason else []

    @torch.no_grad()
    def step(self, act: Act) -> Sequence[Finished]:
        self._put(self._row(act))
        self._time += 1
        return ()

    def end_rollout(self, meter: Meter) -> None:
        columns = {key: column[: self._time] for key, column in self._columns.items()}
        size, self._time = (self._time, self.num_envs), 0
        self._check(columns)
        lengths = columns["length",][ended := columns["terminated",] | columns["truncated",]]
        if len(lengths):
            means = columns["score",][ended].mean(), lengths.float().mean()
            meter.add(dict(zip(("train/return", "train/length"), means, strict=True)), len(lengths))

        def field(name: str) -> Any:
            return tree.nest({k[1:]: x for k, x in columns.items() if k[0] == name}, size)

        step_type = torch.where(columns["length",] == 1, StepType.FIRST, StepType.MID)
        step_type = torch.where(field("truncated"), StepType.TIMEOUT, step_type)
        step_type = torch.where(field("terminated"), StepType.TERMINAL, step_type)
        names = "observation action reward next_observation terminated truncated extras info"
        self._rollout = TimeStepBatch.unchecked(
            spec=self._spec,
            step_type=step_type.to(torch.int8),
            **{name: field(name) for name in names.split()},
        )

    def rollout(self) -> TimeStepBatch:
        return self._rollout

    def unseen_info(self) -> list[InfoKey]:
        return []

    def state_dict(self) -> dict[str, Any]:
        return {
            "native": self._batch.state_dict(),
            "present": self._present,
            "episodes": [self._score, self._age],
            "columns": {key: x[: self._time].clone() for key, x in self._columns.items()},
            "time": self._time,
        }

    def close(self) -> None:
        self._batch.env.close()

    def _row(self, act: Act) -> Tensors:
        return self._stepped(act, self._batch.env.step)

    def _stepped(self, act: Act, step_envs: Callable[[Tensor], Any]) -> Tensors:
        """Gives the step's value for each column."""
        chosen, extras = act(tree.nest(self._present, (self.num_envs,)), lambda: self._age == 0)
        action = self._actions.decode(chosen)
        row: Tensors = {("observation", *path): leaf for path, leaf in self._present.items()}
        row |= {("action",): action} | {("extras", k): v for k, v in extras.items()}
        # A copy, since an env may write into it.
        taken = action.to(self._batch.example_tensor.device, self._action_dtype, copy=True)
        return row | self._taken_in(*step_envs(taken))

    def _taken_in(self, observation: Any, *rest: Any) -> Tensors:
        """Nothing here reads a value, unless the env leaves its resets to the caller."""
        *outcome, info = rest
        names = {"reward": torch.float32, "terminated": torch.bool, "truncated": torch.bool}
        reward, terminated, truncated = (
            self._tensor(value, dtype, (), name)
            for (name, dtype), value in zip(names.items(), outcome, strict=True)
        )
        ended, lacks_final = terminated | truncated, torch.zeros_like(terminated)
        self._present = last = self._seen(observation)
        if self._batch.mode == AutoresetMode.DISABLED:
            if ended.any():
                self._present = self._seen(self._batch.reset_some(ended))
        elif "final_obs" in info:
            final = self._seen(info["final_obs"])
            last = {p: unsigned.where(_rows(ended, x), final[p], x) for p, x in last.items()}
        else:
            lacks_final = ended
        self._score, self._age = self._score + reward, self._age + 1
        row: Tensors = {("next_observation", *path): leaf for path, leaf in last.items()}
        row |= {("reward",): reward, ("terminated",): terminated, ("truncated",): truncated}
        row |= {("score",): self._score, ("length",): self._age, ("lacks final",): lacks_final}
        self._score, self._age = self._score.masked_fill(ended, 0), self._age.masked_fill(ended, 0)
        return row

    def _check(self, columns: Tensors) -> None:
        """A NaN is named by its index: the rollout's step, the env, and its place in the value."""
        if columns["lacks final",].any():
            raise DataError(NO_FINAL)
        self._checks.rewards(tree.to_array(columns["reward",]))
        for name in ("observation", "next_observation"):
            leaves = {path: columns[name, *path] for path in self._leaves}
            if not all(map(_is_within, leaves.values(), self._leaves.values())):
                self._checks.observations({path: tree.to_array(x) for path, x in leaves.items()})

    def _seen(self, observation: Any) -> Tensors:
        return {
            path: self._tensor(
                pick(observation, path), leaf.dtype, leaf.shape, tree.leaf_name("observation", path)
            )
            for path, leaf in self._leaves.items()
        }

    def _tensor(self, value: Any, dtype: torch.dtype, shape: tuple[int, ...], name: str) -> Tensor:
        """A copy, since an env may reuse its tensors."""
        if not isinstance(value, Tensor):
            raise mismatch(name, f"type {type(value).__name__}", "type Tensor", "the first reset")
        if value.shape != (wanted := (self.num_envs, *shape)):
            raise mismatch(name, f"shape {tuple(value.shape)}", f"shape {wanted}", SOURCE)
        if value.is_floating_point() and not (dtype.is_floating_point or dtype == torch.bool):
            raise mismatch(name, f"dtype {value.dtype}", f"dtype {dtype}", SOURCE)
        return value.detach().to(self.device, dtype, copy=True)

    def _put(self, fields: Tensors) -> None:
        for key, value in fields.items():
            if key not in self._columns:
                shape = self._length, *value.shape
                self._columns[key] = torch.zeros(shape, dtype=value.dtype, device=self.device)
                self._cells[key] = self._columns[key].unbind()
            self._cells[key][self._time].copy_(value)


def _rows(mask: Tensor, like: Tensor) -> Tensor:
    return mask.view(-1, *[1] * (like.ndim - 1))


def _is_within(values: Tensor, leaf: Any) -> bool:
    """Only the extremes travel to the host."""
    both = np.stack([*map(tree.to_array, unsigned.extremes(values))])
    return bool(leaf.is_in(torch.from_numpy(both)))
