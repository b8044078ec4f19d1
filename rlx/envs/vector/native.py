"""`env.vector=native`: the env's own batched form, giving the same steps as single envs do."""

import copy
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rlx.envs.action_masks import Choices
from rlx.envs.gym_values import assembled, pick
from rlx.envs.info import InfoTotals, KeptInfo
from rlx.envs.native.autoreset import misdeclared
from rlx.envs.native.batch import NativeBatch
from rlx.envs.native.single import as_batch_takes, final_observation
from rlx.envs.options import EnvOption
from rlx.envs.vector.backlog import Backlog
from rlx.envs.vector.protocol import SOURCE, Act, Checks, Finished, Restored, Steps
from rlx.envs.wrappers import Wrappers
from rlx.spec import Spec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.tree import Array, Leaves
from rlx.util.arrays import conformed, to_numpy

FLAG, REAL = np.dtype(bool), np.dtype(float)


class NativeVector:
    """`observation` is the spec of one frame inside rlx, and `action` the env's own."""

    def __init__(
        self,
        batch: NativeBatch,
        observation: Spec,
        action: Spec,
        option: EnvOption,
        kept: KeptInfo,
        wrappers: Wrappers,
    ) -> None:
        self._batch, self._option, self._stack = batch, option, wrappers.stack
        self._actions, self._space = tensor_leaves(action), batch.env.single_action_space
        self.size, self._leaves = batch.size, tensor_leaves(observation)
        self._checks = Checks(self._leaves)
        self._kept, self.totals = kept, InfoTotals(kept, batch.size)
        self._mask = wrappers.mask and (wrappers.mask.path, Choices(self._space))
        self._backlog: Backlog | None = None

    def start(self, envs: list[int] | None = None) -> Leaves:
        """A native env can only start all of its episodes."""
        observation, info = self._batch.reset()
        seen = self._seen(observation)
        self._note_masks(seen, np.zeros(self.size, bool))
        self.totals.forget(...)
        self._scores, self._lengths = np.zeros(self.size), np.zeros(self.size, np.int64)
        self._lives = np.array(info["lives"]) if self._option.life_loss else np.zeros(self.size)
        if self._batch.mode == AutoresetMode.NEXT_STEP:
            self._backlog = Backlog(seen, self._stack)
        return seen

    def step(self, act: Act) -> Steps:
        if self._backlog is None:
            return self._stepped(*act(None))
        episodes = []
        while not self._backlog.has_a_step_of_each():
            filler = self._backlog.ended
            acted = act((self._backlog.present(), self._backlog.first))
            self._backlog.add(steps := self._stepped(*acted, filler))
            episodes += steps.episodes
        return self._backlog.pop()._replace(episodes=episodes)

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy(
            {
                "native": self._batch.state_dict(),
                "episodes": [self._scores, self._lengths, self._lives],
                "info": self.totals.state_dict(),
                "masks": self._masks if self._mask else None,
                "backlog": self._backlog and self._backlog.state_dict(),
            }
        )

    def load_state_dict(self, state: dict[str, Any]) -> Restored:
        self.totals.load_state_dict(state["info"])
        self._masks = state["masks"]
        if reason := self._batch.load_state_dict(state["native"]):
            return Restored(list(range(self.size)), [reason])
        self._scores, self._lengths, self._lives = state["episodes"]
        self._backlog = state["backlog"] and Backlog.from_state(state["backlog"])
        return Restored([], [])

    def close(self) -> None:
        self._batch.env.close()

    def _stepped(self, action: Leaves, more: Leaves, filler: Array | None = None) -> Steps:
        """In next-step mode, an env that has ended shows its last observation, not a new one."""
        batch = self._batch
        if self._mask:
            self._mask[1].require_allowed(self._masks, action[()])

        def given(path: tree.Path, _: Any) -> Any:
            own = self._actions[path].recast(action[path]).copy()
            return as_batch_takes(own, batch.example_tensor)

        observation, *outcome, info = batch.env.step(assembled(self._space, given))
        names = {"reward": REAL, "terminated": FLAG, "truncated": FLAG}
        reward, terminated, truncated = (
            conformed(value, dtype, (self.size,), name, "env.num_envs").copy()
            for (name, dtype), value in zip(names.items(), outcome, strict=True)
        )
        if filler is not None:
            # A wrapper may add to any reward, a filler's too.
            if batch.env is batch.env.unwrapped and reward[filler].any():
                raise misdeclared(batch.env, batch.mode, "the step after an episode's end has paid")
            reward[filler], terminated[filler], truncated[filler] = 0, False, False
        self._scores += reward
        self._lengths += 1 if filler is None else ~filler
        seen, ended, episodes = self._seen(observation), terminated | truncated, []
        last = seen
        summaries: Iterable[dict[str, float]] = repeat({})
        if self._kept.size:
            more |= self._kept.columns(rows := self._info_rows(info, ended, filler))
            summaries = self.totals.add(rows, ended)
        if np.count_nonzero(ended):
            scores, lengths = self._scores[ended].tolist(), self._lengths[ended].tolist()
            episodes = list(map(Finished, scores, lengths, summaries))
            self._scores[ended], self._lengths[ended] = 0, 0
            if batch.mode == AutoresetMode.SAME_STEP:
                last = self._finals(final_observation(info), seen, ended)
            elif batch.mode == AutoresetMode.DISABLED:
                last = {path: leaf.copy() for path, leaf in seen.items()}  # it may reuse its arrays
                seen = self._seen(batch.reset_some(ended.copy()))
        self._note_masks(seen, ended & (filler is not None))
        if self._option.life_loss:
            lives, self._lives = self._lives, np.where(ended, 0, info["lives"])
            terminated |= (self._lives < lives) & ~ended
            ended = terminated | truncated
        with np.errstate(over="ignore"):
            reward = self._checks.rewards(reward.astype(np.float32))
        reward = np.sign(reward) if self._option.clip_rewards else reward
        final = {path: leaf[ended] for path, leaf in last.items()} if ended.any() else None
        return Steps(action, reward, terminated, truncated, seen, final, more, episodes)

    def _info_rows(self, info: dict[str, Any], ended: Array, filler: Array | None) -> Array:
        """Of the steps that were taken, not of the resets that came with them."""
        rows, finals = np.empty((2, self.size, self._kept.size), np.float32)
        self._kept.read(info, rows)
        if self._batch.mode == AutoresetMode.SAME_STEP and "final_info" in info:
            self._kept.read(info["final_info"], finals)
            rows[ended] = finals[ended]
        if filler is not None:
            rows[filler] = np.nan
        return rows

    def _note_masks(self, seen: Leaves, idle: Array) -> None:
        """An `idle` env ignores its next action."""
        if self._mask:
            path, choices = self._mask
            self._masks = seen[path] | idle[:, None]
            choices.require_a_choice(self._masks)

    def _seen(self, observation: Any) -> Leaves:
        return self._checks.observations(
            {path: self._leaf(observation, path, (self.size,)) for path in self._leaves}
        )

    def _leaf(self, observation: Any, path: tree.Path, batch: tuple[int, ...]) -> Array:
        leaf, name = self._leaves[path], tree.leaf_name("observation", path)
        value = pick(observation, path)
        if self._mask and path == self._mask[0]:  # flat, as `MaskedEnv` makes it for single envs
            parts = value if isinstance(value, tuple) else [value]
            value = np.concatenate([to_numpy(part).reshape(*batch, -1) for part in parts], -1)
        return conformed(value, leaf.numpy_dtype, (*batch, *leaf.shape), name, SOURCE)

    def _finals(self, given: Any, seen: Leaves, ended: Array) -> Leaves:
        """`seen`, with the last observation where an episode has ended."""
        one_by_one = isinstance(given, list) or getattr(given, "dtype", None) == np.dtype(object)
        last = {path: leaf.copy() for path, leaf in seen.items()}
        for path, leaf in last.items():
            if one_by_one:
                leaf[ended] = [self._leaf(given[env], path, ()) for env in np.flatnonzero(ended)]
            else:
                leaf[ended] = self._leaf(given, path, (self.size,))[ended]
        return self._checks.observations(last)
