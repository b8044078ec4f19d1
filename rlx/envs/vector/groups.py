"""`env.vector=sync` and `async`: single envs, in this process or shared out among workers."""

import os
import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from rlx.envs.info import KeptInfo
from rlx.envs.options import EnvOption
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.board import Board, Layout, shared_file
from rlx.envs.vector.group import CannotMakeAnother, Group
from rlx.envs.vector.protocol import Restored
from rlx.envs.vector.worker import PATIENCE_SECONDS, Worker
from rlx.reproducibility.streams import derive_seed, stream
from rlx.util.progress import notice


class Groups:
    """Each env has a stream of seeds of its own, so it does not matter which process steps it."""

    def __init__(
        self,
        kind: type[Group],
        layout: Layout,
        stage: Stage,
        option: EnvOption,
        kept: KeptInfo,
        seed: int,
        imports: Sequence[str],
    ) -> None:
        self._size, self._timeout = option.num_envs, option.timeout
        seeds = [stream(seed, f"env {number}") for number in range(self._size)]
        self._group: Group | None = None
        self._workers: list[Worker] = []
        if option.vector == "sync":
            self.board = Board(*layout)
            self._group = kind(self.board, stage, 0, seeds, option.life_loss, kept)
            return

        def start_workers(count: int) -> None:
            self._starts = [self._size * n // count for n in range(count + 1)]
            for first, stop in pairwise(self._starts):
                group = kind, stage, first, seeds[first:stop], option.life_loss, kept
                own_seed = derive_seed(seed, f"env {first}")
                self._workers.append(Worker(self.board, file, first, group, imports, own_seed))
            for worker in self._workers:
                worker.set_up()
            self._answers()

        file = shared_file()
        try:
            self.board = Board(*layout, file)
            try:
                start_workers(int(option.workers))
            except CannotMakeAnother:
                notice(
                    "The env allows one instance in a process, so each gets a worker of its own."
                )
                self.close()
                start_workers(self._size)
        except BaseException:
            self.close()
            raise
        finally:
            os.close(file)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Each group's answer."""
        if self._group is not None:
            return [getattr(self._group, method)(*arguments)]
        for worker in self._workers:
            worker.send(method, *arguments)
        return self._answers()

    def collect(self, method: str, *arguments: Any) -> list[Any]:
        """The envs' answers, for a method that gives a list of them."""
        return [answer for answers in self.call(method, *arguments) for answer in answers]

    def share_out(self, method: str, items: list[Any]) -> list[Any]:
        """As `collect`, for a method that takes an item for each env."""
        if self._group is not None:
            return self.collect(method, items)
        for worker, (first, stop) in zip(self._workers, pairwise(self._starts), strict=True):
            worker.send(method, items[first:stop])
        return [answer for answers in self._answers() for answer in answers]

    def restore(self, states: list[dict[str, Any]]) -> Restored:
        outcomes = self.share_out("load_state_dict", states)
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
                f"{len(fresh)} of {self._size} envs did not repeat their episode from its seed and "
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

    def _answers(self) -> list[Any]:
        return [worker.receive(self._timeout) for worker in self._workers]
