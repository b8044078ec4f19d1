"""A run's tasks as one Gymnasium env, for a user's own loop."""

from bisect import bisect_right
from typing import Any

import gymnasium as gym

from rlx.envs.gym_values import layers
from rlx.envs.tasks.options import furthest_behind
from rlx.envs.tasks.set_attributes import SetAttributes
from rlx.envs.tasks.variants import Stage

CUT_OFF = "cut_off"  # in info: the episode was truncated since its task's steps or turn were over


class TaskEnv(gym.Env[Any, Any]):
    """`task` names the task of the episode under way, and so does `info["task"]`."""

    def __init__(self, stages: list[Stage], order: list[str], steps: int) -> None:
        self._stages, self._order = stages, order
        self._ends = {steps, *(stage.start for stage in stages if not stage.seamless)}
        self._steps = [0] * max(len(order), 1)
        self._waiting: dict[int, Any] = {}  # where a mixture's episodes stand, by task
        self._open(stages[0])
        self._env, self._number = self._envs[0], 0
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space

    @property
    def task(self) -> str | None:
        return self._order[self._number] if self._order else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        step, member = sum(self._steps), 0
        number = bisect_right(self._stages, step, key=lambda stage: stage.start) - 1
        if (stage := self._stages[number]) is not self._stage and not stage.seamless:
            self.close()
            self._open(stage)
        if len(self._envs) > 1:
            member = furthest_behind(self._steps, stage.shares, self.np_random)
        self._env, self._number = self._envs[member], number + member
        self._turn, self._goes_on = 0, self._number in self._waiting
        if self._goes_on:
            return self._waiting.pop(self._number), {"task": self.task}
        for layer in layers(self._env):
            if isinstance(layer, SetAttributes):
                layer.run_step = step
        own_seed = int(self.np_random.integers(2**31))
        observation, info = self._env.reset(seed=own_seed, options=options)
        return observation, info | {"task": self.task}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        self._steps[self._number] += 1
        self._turn += 1
        cut_off = sum(self._steps) in self._ends and not (terminated or truncated)
        if self._turn == self._stage.longest_turn and not (terminated or truncated):
            self._waiting[self._number], cut_off = observation, True
        # The rest of an episode that has waited is no whole one either.
        is_partial = cut_off or (self._goes_on and bool(terminated or truncated))
        info = info | {"task": self.task, CUT_OFF: is_partial}
        return observation, reward, terminated, truncated or cut_off, info

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _open(self, stage: Stage) -> None:
        self._stage, self._envs = stage, [make.wrappers.stacked(make()) for make in stage.envs]
