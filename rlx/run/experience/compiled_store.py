"""The store for a `CompilableEnv`: acting, stepping and resetting are one compiled graph.

The graph is one step of all envs, as the body of JAX's `scan` is. So the run can still log,
evaluate and save between any two steps, and that changes no number.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlx.algorithms import Algorithm
from rlx.envs.native.compilable import CompilableEnv
from rlx.envs.tasks.variants import Stage
from rlx.fastpath.tricks import Tricks
from rlx.learner.compiled import CompiledStep
from rlx.networks.actions import DiscreteActions
from rlx.networks.noise import DrawnNoise, Kind, noise_from
from rlx.run.experience.device_store import DeviceStore, Tensors
from rlx.run.experience.store import Act
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.util.progress import notice

USUAL_CAUSES = (
    "`step_with` or the algorithm's `act` may read a tensor's value in Python, keep a changing "
    "number outside a tensor, or draw its own noise."
)


class CompiledStore(DeviceStore):
    """Any other env in torch is stepped as `DeviceStore` does.

    `act_at` is an `Act` that also takes the run's step, which `now` gives.
    """

    def __init__(
        self,
        parts: Parts,
        task: Task,
        algorithm: Algorithm,
        tricks: Tricks,
        act_at: Callable[..., tuple[Tensor, dict[str, Tensor]]],
        now: Callable[[], int],
    ) -> None:
        super().__init__(parts, task, algorithm)
        self._algorithm, self._tricks, self._act_at, self._now = algorithm, tricks, act_at, now
        # A tensor, since a number that changes would compile the graph again.
        self._run_step = torch.zeros((), dtype=torch.int64, device=self.device)
        self._noise: tuple[Kind, tuple[int, ...]] = "normal", (self.num_envs, self._actions.size)
        if isinstance(self._actions, DiscreteActions):
            self._noise = "gumbel", (*self._noise[1], int(self._actions.counts.max()))
        # A CUDA graph would write its next outputs over the state that the env has kept.
        within = tricks if self.device.type == "cpu" else Tricks(enabled=False)
        # On the CPU so small a graph gains less from Inductor's fusing than each call costs there.
        self._compiled = CompiledStep(self._traced, self.device, [], within, quick=True)

    def open(self, stage: Stage, seed: int) -> None:
        super().open(stage, seed)
        self._env: Any = self._batch.env
        is_offered = isinstance(self._env.unwrapped, CompilableEnv)
        self._compiles = is_offered and getattr(self._env.step, "__func__", 0) is CompilableEnv.step
        if is_offered and not self._compiles:
            notice(
                "The env has a wrapper or a step of its own, so its rollout runs eagerly.",
                once=True,
            )

    def _row(self, act: Act) -> Tensors:
        if not (self._compiles and self._tricks.allows("compiled_rollout")):
            return super()._row(act)
        rng, drawn = self._algorithm.rng, self._env.draw()
        before = rng.bit_generator.state
        stand_in = DrawnNoise(self._noise[0], noise_from(rng, *self._noise, self.device))
        self._run_step.fill_(self._now())
        attributes = vars(self._algorithm)  # a module's own assignment is slow
        attributes["rng"] = stand_in
        try:
            row: Any = self._compiled(drawn)
        finally:
            attributes["rng"] = rng
        if row is not None:
            self._tricks.used.add("compiled_rollout")
            return dict(row)
        # None of the step has run, so this is the very step that an eager run takes.
        error = RuntimeError("The compiler's reason is above.")
        self._tricks.give_up("compiled_rollout", error, USUAL_CAUSES)
        rng.bit_generator.state = before
        return self._stepped(act, lambda action: self._env.step_with(action, drawn))

    def _traced(self, drawn: Any) -> Any:
        act = partial(self._act_at, step=self._run_step)
        return self._stepped(act, lambda action: self._env.step_with(action, drawn))
