"""One policy's agents in all training games: acting for them, and storing their steps."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms import Algorithm
from rlx.batch import TimeStepBatch
from rlx.batch.columns import REWARD, TERMINATED, TRUNCATED
from rlx.envs.games.game import Turn
from rlx.envs.info import InfoTotals, KeptInfo
from rlx.envs.vector.protocol import Checks
from rlx.evaluation.players import for_game
from rlx.networks.team import Role
from rlx.run.addons import Addons
from rlx.run.agents.lanes import Lanes, stacked
from rlx.run.experience.collected import Collected
from rlx.run.parts import Parts
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import narrowed, tensor_leaves
from rlx.spec.tree import Leaves
from rlx.store.metrics import Meter
from rlx.util.progress import notice

# In steps for each lane. A rollout should be fresh, but some parts need whole episodes more.
SLACK, SLACK_FOR_WHOLE_EPISODES = 32, 1000
IDLE, TO_MOVE, HAS_MOVED = range(3)


class Seats(Collected):
    """There is a row for each agent of each game, and `parts.env.num_envs` counts those.

    An agent's step runs from its move to its next turn.
    """

    def __init__(
        self,
        parts: Parts,
        algorithm: Algorithm,
        addons: Addons,
        role: Role,
        kept: KeptInfo,
        folder: Path,
    ) -> None:
        super().__init__(parts, algorithm, addons.change())
        self.role, self._kept, self._stack, rows = role, kept, parts.wrapper.stack, self.num_envs
        # Stacks are stored whole, since a lane may take an episode up in its middle.
        spec = EnvSpec(algorithm.observation, narrowed(role.spec.action))
        self._ring = parts.buffer.ring(spec, 1, rows, algorithm.cadence.every, folder)
        self.buffer = self.ring = self._ring
        self.nbytes, self._leaves = self._ring.nbytes, tensor_leaves(spec.observation)
        self._checks, self.totals = Checks(self._leaves), InfoTotals(kept, rows)
        self._needs_episodes = (
            bool(algorithm.carry.names)
            or self.sampler.layout == "sequences"
            or any(addon.follows_episodes for addon in addons)
        )
        self._lanes = Lanes(rows, SLACK_FOR_WHOLE_EPISODES if self._needs_episodes else SLACK)
        self._present: Leaves = {
            path: np.array([leaf.clip(np.zeros(leaf.shape))] * rows)
            for path, leaf in self._leaves.items()
        }
        self._moves: Leaves = {}  # each row's latest action and extras
        self._states, self._first = np.full(rows, IDLE), np.zeros(rows, bool)
        self._info = np.full((rows, kept.size), np.nan, np.float32)  # of this step
        self._ended = np.zeros(rows, bool)
        self._updated_at = self._fresh = self._owed = 0

    def take(self, game: int, turn: Turn) -> None:
        number = self.role.agents.index(turn.agent)
        row = game * len(self.role.agents) + number
        has_moved = self._states[row] == HAS_MOVED
        seen = self._seen(turn.observation, number, row if has_moved else None)
        if has_moved:
            self._lanes.add(row, self._step(row, turn, seen), turn.has_ended)
        if turn.has_ended:
            self._checks.observations({path: leaf[None] for path, leaf in seen.items()})
        for path, leaf in seen.items():
            self._present[path][row] = leaf
        self._states[row], self._first[row] = IDLE if turn.has_ended else TO_MOVE, not has_moved

    def moves(self, step: int) -> Iterator[tuple[int, str, dict[tree.Path, Any]]]:
        """The game, agent and action of each row that is to move."""
        if not (moving := self._states == TO_MOVE).any():
            return
        chosen, extras = self._act(moving, step)
        action = self.algorithm.policy.actions.for_env(chosen.numpy(force=True))
        leaves = action if isinstance(action, dict) else {(): action}
        columns = {("action", *path): leaf for path, leaf in leaves.items()}
        columns |= {("extras", name): x.numpy(force=True) for name, x in extras.items()}
        for key, values in columns.items():
            self._moves.setdefault(key, np.zeros_like(values))[moving] = values[moving]
        self._states[moving], agents = HAS_MOVED, self.role.agents
        actions = for_game({path: leaf[moving] for path, leaf in leaves.items()}, self.role.spec)
        for row, own in zip(np.flatnonzero(moving).tolist(), actions, strict=True):
            yield row // len(agents), agents[row % len(agents)], own

    def finished_info(self) -> list[dict[str, float]]:
        """After a step of every game: the summaries of the episodes that have ended."""
        summaries = self.totals.add(self._info, self._ended)
        self._info[:], self._ended[:] = np.nan, False
        return summaries

    def abandon(self, game: int) -> None:
        """Its episodes end as timeouts, without their last moves."""
        rows = range(game * len(self.role.agents), (game + 1) * len(self.role.agents))
        for row in rows:
            self._lanes.close(row)
        self._states[rows] = IDLE
        self.totals.forget(list(rows))

    def updates_due(self, before: int, after: int) -> int:
        """A rollout is counted in the agents' steps, and replay's updates in the env's."""
        ring, cadence = self._ring, self.algorithm.cadence
        if not self._parts.buffer.is_replay:
            began = ring.time
            self._store(ring.length - began % ring.length)
            return cadence.calls(began * self.num_envs, ring.time * self.num_envs)
        self._store(math.inf)
        self._owed += cadence.calls(before, after)
        due = self._owed if ring.time > self._updated_at else 0  # add-ons need a new step
        self._owed -= due
        return due

    def end_rollout(self, meter: Meter) -> None:
        super().end_rollout(meter)
        self._fresh, self._updated_at = self._ring.time - self._updated_at, self._ring.time

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "lanes": self._lanes.state_dict(),
            "rows": [self._present, self._moves, self._states, self._first],
            "info": self.totals.state_dict(),
            "updates": [self._updated_at, self._owed],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._lanes.load_state_dict(state["lanes"])
        self.totals.load_state_dict(state["info"])
        self._present, self._moves, self._states, self._first = state["rows"]
        self._updated_at, self._owed = state["updates"]

    def _new_steps(self) -> TimeStepBatch:
        return self._ring.latest(self._fresh)

    def _seen(self, observation: Leaves, number: int, row: int | None) -> Leaves:
        """As the policy is trained on it. `row` has the earlier frames, if there are any."""
        given = self.role.placed(observation, number)
        seen = {path: np.asarray(given[path], x.numpy_dtype) for path, x in self._leaves.items()}
        if self._stack == 1:
            return seen
        if row is None:
            return {path: np.array([leaf] * self._stack) for path, leaf in seen.items()}
        return {path: np.array([*self._present[path][row, 1:], x]) for path, x in seen.items()}

    def _step(self, row: int, turn: Turn, following: Leaves) -> Leaves:
        step: dict[tree.Path, Any] = {key: x[row].copy() for key, x in self._moves.items()}
        for path, leaf in following.items():
            step["observation", *path], step["next", *path] = self._present[path][row].copy(), leaf
        if self._kept.size:
            self._info[row], self._ended[row] = turn.info, turn.has_ended
            step |= {key: x[0] for key, x in self._kept.columns(turn.info[None]).items()}
        step[TERMINATED], step[TRUNCATED] = turn.terminated, turn.truncated
        step[REWARD] = np.float32(turn.reward)
        return step

    @torch.inference_mode()
    def _act(self, moving: tree.Array, step: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """The algorithm acts for every row. The carries of those that do not move are put back."""
        algorithm, seen = self.algorithm, self._checks.observations(self._present)
        before = algorithm.carry.now()
        if before:
            algorithm.forget(algorithm.tensor(self._first & moving))
        acted = algorithm.act(tree.nest(seen, (self.num_envs,)).to(self.device), step)
        if before:
            algorithm.carry.put_back(before, algorithm.tensor(~moving))
        return acted

    def _store(self, most: float) -> None:
        while most > 0 and (popped := self._lanes.pop()):
            columns, first, most = stacked(popped[0]), np.flatnonzero(popped[1]), most - 1
            observation, action, following = (
                {key[1:]: x for key, x in columns.items() if key[0] == name}
                for name in ("observation", "action", "next")
            )
            if len(first):
                self._ring.begin({path: x[first] for path, x in observation.items()}, first)
            ended = columns[TERMINATED] | columns[TRUNCATED]
            final = {path: x[ended] for path, x in following.items()} if ended.any() else None
            more = {key: x for key, x in columns.items() if key[0] in ("extras", "info")}
            outcome = self._checks.rewards(columns[REWARD]), columns[TERMINATED], columns[TRUNCATED]
            self._ring.add(action, *outcome, following, final, more)
        if self._needs_episodes and self._lanes.cuts:
            notice(
                f"Some agents are {SLACK_FOR_WHOLE_EPISODES:,} steps ahead of others that share "
                "their policy, so long episodes are learnt from in pieces.",
                once=True,
            )
