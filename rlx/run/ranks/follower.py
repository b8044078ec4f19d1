"""A rank other than 0. It answers the leader's calls, and writes nothing."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rlx.ranks.group import Group, open_store
from rlx.ranks.place import Place
from rlx.ranks.starting import Line
from rlx.ranks.watch import RankLost, Watch
from rlx.reproducibility.streams import seeded_globals
from rlx.run.plan import Plan
from rlx.run.ranks.lockstep import Lockstep, fingerprints
from rlx.run.ranks.messages import as_message, from_message
from rlx.run.signals import Interrupted, handling
from rlx.store.folder import RunFolder
from rlx.util.progress import keeping_notices, muted, notice
from rlx.util.secrets import hidden


class Follower(Lockstep):
    def __init__(self, plan: Plan, group: Group, stack: ExitStack) -> None:
        super().__init__(plan, RunFolder(plan.origin))
        self.group, self._stack = group, stack

    def open(self) -> None:
        self._stack.enter_context(self.opened())

    def readings_and_weights(self) -> tuple[dict[str, list[float]], dict[str, int]]:
        self.gather_readings()
        sums = self.meter.state_dict()
        self.meter.drain()
        return sums, self.new_weights()

    def own_state(self, leaders: dict[str, str]) -> tuple[dict[str, Any], dict[str, int]]:
        """Of the algorithm, only what differs from the leader's."""
        self.readings.catch_up()
        algorithm = (state := self.state_dict())["algorithm"]
        own = {k: algorithm[k] for k, x in fingerprints(algorithm).items() if x != leaders.get(k)}
        return state | {"algorithm": own, "media": {}}, self.weights()

    def ring_call(self, name: str, *arguments: Any) -> Any:
        (ring,) = self.rings
        return found(*arguments) if callable(found := getattr(ring, name)) else found


@contextmanager
def watched(place: Place, timeout: float, line: Line | None = None) -> Iterator[Group]:
    """Whatever fails within it is told to the other ranks."""
    store, _ = open_store(place, timeout)
    watch = Watch(store, place, timeout, abandon=lambda error: notice(f"rlx: {error}"))
    with watch.running():
        try:
            yield Group(store, place, watch, {0: line} if line else {})
        except RankLost:
            raise
        except (Exception, SystemExit) as error:
            message = f"Rank {place.rank} failed: {type(error).__name__}: {error}"
            watch.blame(hidden(message), hidden(traceback.format_exc()))
            raise RankLost(watch.verdict) from error


def follow(plan: Plan, group: Group) -> dict[str, Any]:
    """Trains as the leader asks, and gives the run's result."""
    signals: list[int] = []
    with ExitStack() as stack:
        stack.enter_context(handling(lambda number, _: signals.append(number)))
        stack.enter_context(muted())
        notices = stack.enter_context(keeping_notices())
        stack.enter_context(seeded_globals(plan.parts.own_seed, "training"))
        stack.enter_context(group.joined(plan.parts.device.name == "cuda", poll=lambda: None))
        follower = Follower(plan, group, stack)
        group.watch.progress = lambda: follower.advances
        while True:
            method, arguments = from_message(group.receive(0))
            answer = getattr(follower, method)(*arguments)
            if method == "conclude":
                group.watch.stop()
            news = follower.exact, plan.stopping.asked, signals, notices
            group.send(0, as_message((answer, *news)))
            notices.clear()
            if method == "conclude":
                result: dict[str, Any] = arguments[0]
                break
    if result["status"] != "finished":
        raise Interrupted(signals[0] if signals else signal.SIGTERM)
    return result
