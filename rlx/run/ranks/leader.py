"""Rank 0's training. Whatever the loop asks of it, it asks of the other ranks too."""

import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from rlx.envs.function import function_of
from rlx.errors import ConfigError, RunError
from rlx.evaluation.scored_envs import Scores
from rlx.ranks.group import Group, open_store
from rlx.ranks.starting import other_ranks
from rlx.ranks.watch import LOOK_SECONDS, Watch
from rlx.reproducibility.imports import edited_since_import, frozen
from rlx.run.plan import Plan
from rlx.run.ranks.lockstep import Lockstep, fingerprints
from rlx.run.ranks.messages import as_message, from_message
from rlx.run.signals import StopRequest
from rlx.spec.tree import Array
from rlx.store.folder import RunFolder
from rlx.store.pieces import Ring
from rlx.util.config_keys import differing
from rlx.util.progress import notice
from rlx.util.secrets import hidden

LONGEST_SPAN = 128  # steps of each env, or updates offline, between two looks at the clock


class Leader(Lockstep):
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        super().__init__(plan, folder)
        self._others = range(1, plan.parts.place.size)
        self._all_exact, self._in_call, self._concluded = True, False, False
        self._others_returns: list[Array] = []

    @property
    def rings(self) -> list[Ring]:
        own = super().rings
        return [*own, *(RemoteRing(self.ask, rank) for rank in self._others if own)]

    @property
    def exact(self) -> bool:
        return super().exact and self._all_exact

    @contextmanager
    def with_others(self, stop: StopRequest, abandon: Callable[[RunError], None]) -> Iterator[None]:
        place, device, self._stop = self._plan.parts.place, self._plan.parts.device, stop
        store, port = open_store(place, device.timeout)
        watch = Watch(store, place, device.timeout, abandon)
        watch.progress = lambda: self.advances + stop.polls
        started = [] if place.launched else other_ranks(place.size)
        watch.started = [each.process for each in started]
        lines = {rank: each.line for rank, each in enumerate(started, 1)}
        self.group = Group(store, place, watch, lines)
        with watch.running():
            for rank in lines:
                self.group.send(rank, self._job_of(rank, port))
            with self.group.joined(device.name == "cuda", stop.poll), self._ending_others():
                self._require_same_settings()
                yield

    def poll(self) -> None:
        self.group.watch.require_all()

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._tell("open")
        with super().opened():
            self._answers()
            yield

    def advance(self) -> bool:
        """Up to the next step at which the loop has something to do."""
        parts, source, boundaries = self._plan.parts, self._plan.source, self._plan.boundaries
        periods = filter(None, (source.log_every, parts.checkpoint.every, parts.eval.every))
        until = min(
            *((self.step // every + 1) * every for every in periods),
            max(boundaries.next_start, self.step + 1) if boundaries else math.inf,
            self.step + LONGEST_SPAN * source.stride,
            parts.steps,
        )
        self._tell("train_until", until)
        self.train_until(int(until))
        self._answers()
        return True

    def gather_readings(self) -> None:
        self._tell("readings_and_weights")
        super().gather_readings()
        own = self.new_weights()
        for rank, (sums, weights) in self._answers().items():
            self.meter.take_in(sums)
            self._require_same(own, weights, rank)

    def cross_boundary(self, scores: Scores | None) -> None:
        self._tell("cross_boundary", None)
        super().cross_boundary(scores)
        self._answers()

    def task_returns(self) -> Array:
        total: Array = sum(self._others_returns, super().task_returns())
        return total

    def evaluated(self, row: dict[str, Any]) -> None:
        self._tell("evaluated", row)
        super().evaluated(row)
        self._answers()

    def finish(self) -> None:
        """The others exit while rank 0 evaluates, unless a script or an add-on awaits the score."""
        if self._plan.boundaries:
            self._others_returns = list(self._of_others("task_returns").values())
        if not (self._plan.parts.place.launched or self._trainee.addons):
            self.conclude({"status": "finished"})
            self._others = range(0)

    def conclude(self, result: dict[str, Any]) -> None:
        if not self._concluded:
            self._of_others("conclude", result)
            self.group.watch.stop()
            self._concluded = True

    def state_dict(self) -> dict[str, Any]:
        own, ranks = super().state_dict(), []
        for rank, (state, weights) in self._of_others(
            "own_state", fingerprints(own["algorithm"])
        ).items():
            self._require_same(self.weights(), weights, rank)
            ranks.append(state)
        unsaved = sorted({name for state in (own, *ranks) for name in state["unsaved"]})
        return own | {"ranks": ranks, "unsaved": unsaved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for rank, own in zip(self._others, state["ranks"], strict=True):
            whole = {"step": state["step"], "algorithm": state["algorithm"] | own["algorithm"]}
            self.ask(rank, "load_state_dict", own | whole)
        super().load_state_dict(state)

    def ask(self, rank: int, method: str, *arguments: Any) -> Any:
        self._in_call = True
        self.group.send(rank, as_message((method, arguments)))
        answer, self._in_call = self._answer(rank), False
        return answer

    def _of_others(self, method: str, *arguments: Any) -> dict[int, Any]:
        self._tell(method, *arguments)
        return self._answers()

    def _tell(self, method: str, *arguments: Any) -> None:
        self._in_call, message = True, as_message((method, arguments))
        for rank in self._others:
            self.group.send(rank, message)

    def _answers(self) -> dict[int, Any]:
        answers, self._in_call = {rank: self._answer(rank) for rank in self._others}, False
        return answers

    def _answer(self, rank: int) -> Any:
        answer, exact, asked, signals, notices = from_message(self.group.receive(rank))
        self._all_exact &= exact
        if asked:
            self._plan.stopping.ask(asked)
        for number in signals:
            self._stop.take(number)
        for message in notices:
            notice(f"In another process: {message}", once=True)
        return answer

    def _job_of(self, rank: int, port: int) -> bytes:
        plan = self._plan
        place = replace(plan.parts.place, rank=rank, local_rank=rank, port=port, hosts_store=False)
        make_env = cloudpickle.dumps(function_of(str(plan.config["env"].get("id"))))
        code = Path.cwd(), sys.path, edited_since_import(), frozen()
        return pickle.dumps((place, plan.config, self._folder, plan.origin, make_env, *code))

    @contextmanager
    def _ending_others(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not self._in_call:
                self.conclude({"status": "interrupted"})
            elif not self._concluded:
                self.group.watch.blame(hidden(f"Rank 0 failed: {type(error).__name__}: {error}"))
                time.sleep(2 * LOOK_SECONDS)  # the store may end with this process
            raise

    def _require_same_settings(self) -> None:
        for rank, theirs in self._of_others("settings").items():
            if keys := differing([self.settings(), theirs]):
                raise ConfigError(
                    f"Rank {rank} has other values than rank 0 for {', '.join(keys)}. Give every "
                    "rank the same command, and set what `auto` chooses differently."
                )

    def _require_same(self, own: dict[str, int], theirs: dict[str, int], rank: int) -> None:
        if names := [name for name in own if theirs[name] != own[name]]:
            raise RunError(
                f"By step {self.step}, rank {rank} has another {names[0]} than rank 0. Only a "
                "Learner may change weights, and all machines must have the same kind of device."
            )


class RemoteRing:
    """Another rank's buffer, which so goes into rank 0's checkpoints."""

    def __init__(self, ask: Callable[..., Any], rank: int) -> None:
        self._call: Callable[..., Any] = lambda *call: ask(rank, "ring_call", *call)

    @property
    def time(self) -> int:
        return int(self._call("time"))

    @property
    def oldest_time(self) -> int:
        return int(self._call("oldest_time"))

    @property
    def step_bytes(self) -> int:
        return int(self._call("step_bytes"))

    def state_dict(self) -> dict[str, Any]:
        return dict(self._call("state_dict"))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._call("load_state_dict", state)

    def export(self, start: int, stop: int) -> dict[str, Any]:
        return dict(self._call("export", start, stop))

    def restore(self, part: dict[str, Any]) -> None:
        self._call("restore", part)
