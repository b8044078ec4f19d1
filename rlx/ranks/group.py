"""The calls that ranks make together, on `torch.distributed`. A process is in one group at most."""

import itertools
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rlx.errors import RunError
from rlx.ranks.place import LOOPBACK, Place
from rlx.ranks.starting import Line
from rlx.ranks.watch import Store, Watch
from rlx.util.processes import with_variables

dist: Any = torch.distributed
Answer = TypeVar("Answer")
NEVER = timedelta(days=365)  # the watch ends a wait, since it can tell whose fault that is
POLL_SECONDS = 0.02
MOST_GATHERED = 2**20  # bytes of all ranks together, up to which one exchange beats a ring
_joined: "Group | None" = None
_runs = itertools.count()  # a launched script may train several


def open_store(place: Place, timeout: float) -> tuple[Store, int]:
    """The store through which the ranks find and watch each other, and its port."""
    port, listening = place.port, None
    try:
        if place.hosts_store and place.host == LOOPBACK:  # torch would listen on every address
            server = socket.create_server((LOOPBACK, port))
            port, listening = server.getsockname()[1], server.detach()
        store = dist.TCPStore(
            place.host,
            port,
            is_master=place.hosts_store,
            timeout=timedelta(seconds=timeout),
            wait_for_workers=False,
            master_listen_fd=listening,
        )
    except (OSError, RuntimeError) as error:
        raise RunError(
            f"Rank {place.rank} cannot meet the others at {place.host}:{port}: {error}"
        ) from None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    prefix = f"rlx/{attempt}/{next(_runs)}" if place.launched else "rlx"
    return dist.PrefixStore(prefix, store), port


class Group:
    """Ranks that rlx has started have `lines`: rank 0 to each of the others, and they to it."""

    def __init__(self, store: Store, place: Place, watch: Watch, lines: dict[int, Line]) -> None:
        self._store, self.place, self.watch, self._lines = store, place, watch, lines

    @contextmanager
    def joined(self, on_gpus: bool, poll: Callable[[], None]) -> Iterator[None]:
        """Waits for all ranks. Meanwhile it calls `poll`, which may raise."""
        global _joined
        place, hook = self.place, sys.excepthook
        self._store.add("ready", 1)
        self.watch.waiting = True
        while self._store.add("ready", 0) < place.size:
            poll()
            self.watch.require_all()
            time.sleep(POLL_SECONDS)
        interface = "lo0" if sys.platform == "darwin" else "lo"
        names = ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"] if place.host == LOOPBACK else []
        with ExitStack() as stack:
            stack.enter_context(with_variables(dict.fromkeys(names, interface)))
            self._together(
                dist.init_process_group,
                "cpu:gloo,cuda:nccl" if on_gpus else "gloo",
                store=self._store,
                rank=place.rank,
                world_size=place.size,
                timeout=NEVER,
            )
            stack.callback(dist.destroy_process_group)
            for line in self._lines.values():
                stack.callback(line.close)
            _joined, sys.excepthook = self, hook  # torch has put in one of its own
            try:
                yield
            finally:
                _joined = None

    def average(self, values: Tensor) -> None:
        if values.is_cpu and values.nbytes * self.place.size <= MOST_GATHERED:
            # Summed in the ranks' order, so that it does not matter who has started them.
            own = values.numpy()
            np.sum(self.gathered(own), 0, out=own)
        else:
            self._together(dist.all_reduce, values)
        values.div_(self.place.size)

    def gathered(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self._lines:
            own = torch.tensor(values)
            rows = [torch.empty_like(own) for _ in range(self.place.size)]
            self._together(dist.all_gather, rows, own)
            return torch.stack(rows).numpy()
        if self.place.rank:
            self.send(0, values.tobytes())
            joined = self.receive(0)
        else:
            joined = b"".join([values.tobytes(), *map(self.receive, self._lines)])
            for rank in self._lines:
                self.send(rank, joined)
        return np.frombuffer(joined, values.dtype).reshape(self.place.size, *values.shape)

    def broadcast(self, values: Tensor) -> None:
        """Rank 0's take the place of the others'."""
        self._together(dist.broadcast, values, 0)

    def send(self, rank: int, message: bytes) -> None:
        if self._lines:
            self._together(self._lines[rank].send, message)
            return
        self._together(dist.send, torch.tensor([len(message)]), rank)
        self._together(dist.send, torch.frombuffer(bytearray(message), dtype=torch.uint8), rank)

    def receive(self, rank: int) -> bytes:
        if self._lines:
            return self._together(self._lines[rank].receive)
        self._together(dist.recv, length := torch.zeros(1, dtype=torch.int64), rank)
        self._together(dist.recv, message := torch.empty(int(length), dtype=torch.uint8), rank)
        return message.numpy().tobytes()

    def _together(self, call: Callable[..., Answer], *arguments: Any, **named: Any) -> Answer:
        watch = self.watch
        watch.require_all()
        watch.meetings, watch.waiting = watch.meetings + 1, True
        try:
            answer = call(*arguments, **named)
        except (RuntimeError, EOFError, OSError) as error:
            raise watch.explained(error) from error
        watch.waiting = False
        return answer


def average(values: Tensor) -> None:
    """In place, they become the mean of all ranks'. Every rank must call it."""
    if _joined is not None:
        _joined.average(values)


def gathered(values: ArrayLike) -> NDArray[np.float64]:
    """Every rank's, along a new first axis. Every rank must call it, with the same shape."""
    own = np.asarray(values, np.float64)
    return own[None] if _joined is None else _joined.gathered(own).copy()


def gathered_bytes(content: bytes) -> list[bytes]:
    """As `gathered`. Their lengths may differ."""
    if _joined is None:
        return [content]
    lengths = gathered(len(content)).astype(int)
    rows = _joined.gathered(np.frombuffer(content.ljust(lengths.max()), np.uint8))
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]
