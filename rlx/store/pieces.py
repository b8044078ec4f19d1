"""A buffer on disk. Each checkpoint writes only its new rows, and lists the pieces it needs."""

from pathlib import Path
from typing import Any, Protocol

from rlx.store import tensor_files

PIECE_BYTES = 64_000_000
Span = tuple[int, int]


class Ring(Protocol):
    """A buffer, as `RingBuffer` offers itself for saving."""

    @property
    def time(self) -> int: ...

    @property
    def oldest_time(self) -> int: ...

    @property
    def step_bytes(self) -> int: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def export(self, start: int, stop: int) -> dict[str, Any]: ...

    def restore(self, part: dict[str, Any]) -> None: ...


class Pieces:
    """Of a run's buffers, this is the one with that `number`."""

    def __init__(self, folder: Path, number: int, spans: list[Span]) -> None:
        self._folder, self._prefix, self.spans = folder, f"{number}_" if number else "", spans

    @property
    def files(self) -> list[Path]:
        return [self._file(span) for span in self.spans]

    def save_new_rows(self, ring: Ring) -> None:
        # The last piece's final two rows go again: the present has had its outcome since, and the
        # step before it may have been cut short by a resume that was not exact.
        saved, oldest = self.spans[-1][1] if self.spans else 0, ring.oldest_time
        first, stop = max(saved - 2, oldest), ring.time + 1
        rows = max(PIECE_BYTES // ring.step_bytes, 1)
        new = [(start, min(start + rows, stop)) for start in range(first, stop, rows)]
        for span in new:
            tensor_files.save(self._file(span), ring.export(*span))
        held = [span for span in self.spans if span[1] > oldest and span not in new]
        self.spans = held + new

    def verify(self) -> None:
        for file in self.files:
            tensor_files.verified(file)

    def put_back(self, ring: Ring, counters: dict[str, Any]) -> None:
        ring.load_state_dict(counters)
        for file in self.files:
            ring.restore(tensor_files.load(file))

    def _file(self, span: Span) -> Path:
        return self._folder / f"{self._prefix}{span[0]:012d}-{span[1]:012d}.pt"
