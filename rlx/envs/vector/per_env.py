"""`env.vector=sync` and `async`: single envs, in this process or shared out among workers."""

import os
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from rlx.envs.info import InfoTotals, KeptInfo
from rlx.envs.options import EnvOption
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.board import Board, Row, shared_file
from rlx.envs.vector.group import CannotMakeAnother, Group
from rlx.envs.vector.protocol import Act, Checks, Finished, Restored, Steps
from rlx.envs.vector.worker import PATIENCE_SECONDS, Worker
from rlx.reproducibility.streams import derive_seed, stream
from rlx.spec import Spec
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.tree import Leaves, Path
from rlx.util.progress import notice


class PerEnvVector:
    """`observation` is the spec of one frame inside rlx, and `action` the env's own.

    Each env has a stream of seeds of its own, so it does not matter which process steps it.
    """

    def __init__(
        self,
        stage: Stage,
        observation: Spec,
        action: Spec,
        option: EnvOption,
        kept: KeptInfo,
        seed: int,
        imports: Sequence[str],
        run_step: int,
    ) -> None:
        self.size, self._option, self._actions = option.num_envs, option, tensor_leaves(action)
        self._kept, self.totals = kept, InfoTotals(kept, self.size)
        self._checks = Checks(tensor_leaves(observation))
        layout = self.size, _rows(observation), _rows(action), kept.size
        seeds = [stream(seed, f"env {number}") for number in range(self.size)]
        self._run_step = run_step
        self._group: Group | None = None
        self._workers: list[Worker] = []
        if option.vector == "sync":
            self._board = Board(*layout)
            self._group = Group(stage, self._board, 0, seeds, option.life_loss, kept)
            return

        def start_workers(count: int) -> None:
            self._starts = [self.size * n // count for n in range(count + 1)]
            for first, stop in pairwise(self._starts):
                group = stage, first, seeds[first:stop], option.life_loss, kept
                own_seed = derive_seed(seed, f"env {first}")
                self._workers.append(Worker(self._board, file, group, imports, own_seed))
            for worker in self._workers:
                worker.set_up()
            self._answers()

        file = shared_file()
        try:
            self._board = Board(*layout, file)
            try:
                start_workers(int(option.workers))
            except CannotMakeAnother:
                notice(
                    "The env allows one instance in a process, so each gets a worker of its own."
                )
                self.close()
                start_workers(self.size)
        except BaseException:
            self.close()
            raise
        finally:
            os.close(file)

    def start(self, envs: list[int] | None = None) -> Leaves:
        chosen = list(range(self.size)) if envs is None else envs
        self._board.run_step[0] = self._run_step
        self._call("start", chosen)
        self.totals.forget(chosen)
        return self._checks.observations({p: x[chosen] for p, x in self._board.observation.items()})

    def step(self, act: Act) -> Steps:
        board, (action, more) = self._board, act(None)
        for path, leaf in self._actions.items():
            board.actions[path][:] = leaf.recast(action[path])
        board.run_step[0] = self._run_step = self._run_step + self.size
        self._call("step")
        reward = self._checks.rewards(board.reward)
        final, episodes = None, []
        summaries: Iterable[dict[str, float]] = repeat({})
        if self._kept.size:
            more |= self._kept.columns(board.info)
            self.totals.turn_to(board.member)
            summaries = self.totals.add(board.info, board.length > 0)
        if np.count_nonzero(ended := board.terminated | board.truncated):
            final = self._checks.observations({p: x[ended] for p, x in board.final.items()})
            whole = board.length > 0
            scores, lengths = board.score[whole].tolist(), board.length[whole].tolist()
            episodes = list(map(Finished, scores, lengths, summaries, board.member[whole].tolist()))
        return Steps(
            action,
            np.sign(reward) if self._option.clip_rewards else reward,
            board.terminated,
            board.truncated,
            self._checks.observations(board.observation),
            final,
            more,
            episodes,
        )

    def state_dict(self) -> dict[str, Any]:
        players = [state for states in self._call("state_dict") for state in states]
        return {"players": players, "info": self.totals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> Restored:
        if state["info"] is not None:
            self.totals.load_state_dict(state["info"])
        if self._group is not None:
            outcomes = self._group.load_state_dict(state["players"])
        else:
            for worker, (first, stop) in zip(self._workers, pairwise(self._starts), strict=True):
                worker.send("load_state_dict", state["players"][first:stop])
            outcomes = [outcome for own in self._answers() for outcome in own]
        fresh = [number for number, (repeated, _) in enumerate(outcomes) if not repeated]
        reasons = []
        if names := sorted({name for _, attributes in outcomes for name in attributes}):
            reasons.append(
                f"Replaying the episode did not bring back {', '.join(names)}. What lasts across "
                "episodes needs state_dict and load_state_dict; empty ones "
                "say that it does not matter."
            )
        if fresh:
            reasons.append(
                f"{len(fresh)} of {self.size} envs did not repeat their episode from its seed and "
                "actions, and start fresh episodes."
            )
        return Restored(fresh, reasons)

    def close(self) -> None:
        if self._group is not None:
            self._group.close()
        for worker in self._workers:
            worker.hang_up()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._workers:
            self._workers.pop().close(max(deadline - time.monotonic(), 0))

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        if self._group is not None:
            return [getattr(self._group, method)(*arguments)]
        for worker in self._workers:
            worker.send(method, *arguments)
        return self._answers()

    def _answers(self) -> list[Any]:
        return [worker.receive(self._option.timeout) for worker in self._workers]


def _rows(spec: Spec) -> dict[Path, Row]:
    return {path: (tuple(x.shape), x.numpy_dtype) for path, x in tensor_leaves(spec).items()}
