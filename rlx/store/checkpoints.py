"""A run's `checkpoints/`: numbered states, the best policy, and the buffer in pieces.

Each checkpoint writes only the buffer's new rows, and lists the earlier pieces that it needs.
"""

import copy
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from rlx.buffers.ring import RingBuffer
from rlx.errors import ConfigError, DataError
from rlx.ranges import Natural
from rlx.spec import EnvSpec
from rlx.spec.plain import from_plain
from rlx.store import tensor_files
from rlx.store.migrations import upgraded_checkpoint
from rlx.util.files import write_bytes, writing
from rlx.util.progress import notice

PIECE_BYTES = 64_000_000
Span = tuple[int, int]
Which = Literal["last", "best"] | Natural
"""A checkpoint: a number is its step."""


def spec_of(state: dict[str, Any]) -> EnvSpec:
    plain = state["spec"]
    observation, action = (from_plain(plain[name], name) for name in ("observation", "action"))
    return EnvSpec(observation, action, tuple(map(tuple, plain.get("privileged", ()))))


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best, self.initial = folder / "best.pt", folder / "initial.pt"
        self.teacher = folder / "teacher.pt"
        self._pieces: list[Span] = []
        self._needs: dict[Path, list[Span]] = {}
        self._later: list[Path] = []  # than the one resumed from
        self._is_tentative = False  # a resume changes no file here before `commit` or `save`
        self._new_best: dict[str, Any] | None = None
        self._keeps_best = False

    @property
    def rewinds(self) -> bool:
        return bool(self._later)

    def at(self, step: int) -> Path:
        return self.folder / f"step_{step:012d}.pt"

    def keep_former_best(self) -> None:
        """The resume scores policies otherwise, so the best one so far must stay at hand."""
        self._keeps_best = True

    def save(self, state: dict[str, Any], buffer: RingBuffer | None, keep: int) -> None:
        self._make(self.folder, self.folder / "buffer")
        with self.commit():
            if buffer is not None:
                self._save_new_rows(buffer)
                state = state | {"buffer": buffer.state_dict()}
            path = self.at(state["step"])
            tensor_files.save(path, state | {"pieces": self._pieces, "format": tensor_files.NEWEST})
        self._needs[path] = self._pieces
        self._prune(keep)

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Sets later checkpoints aside and writes the best policy, unless the block fails."""
        with ExitStack() as undo:
            for path in self._later:
                aside = path.replace(path.with_suffix(".superseded"))
                undo.callback(aside.replace, path)
            if self._new_best is not None:
                if self.best.exists():
                    undo.callback(write_bytes, self.best, self.best.read_bytes())
                else:
                    undo.callback(self.best.unlink, missing_ok=True)
                self._write_best(self._new_best)
            yield
            undo.pop_all()
        self._later, self._new_best, self._is_tentative = [], None, False

    def put_best(self, state: dict[str, Any]) -> None:
        if self._is_tentative:
            self._new_best = copy.deepcopy(state)
        else:
            self._write_best(state)

    def put_initial(self, state: dict[str, Any]) -> None:
        self._make(self.folder)
        tensor_files.save(self.initial, state)

    def put_teacher(self, state: dict[str, Any]) -> None:
        self._make(self.folder)
        tensor_files.save(self.teacher, state)

    def best_so_far(self) -> dict[str, Any] | None:
        try:
            is_valid = self.best.exists() and self.best not in self._later
            return tensor_files.load(self.best) if is_valid else None
        except tensor_files.Damaged as error:
            notice(f"{error}, so the next policy to be scored takes its place.")
            return None

    def newest(self) -> dict[str, Any] | None:
        """The newest state that can be read, whatever became of its buffer."""
        return next((state for _, state in self._readable()), None)

    def chosen(self, which: Which) -> dict[str, Any]:
        """At least its policy, and the algorithm's other networks."""
        run = self.folder.parent
        if which == "last":
            if (state := self.newest()) is None:
                raise DataError(f"{run} has no checkpoint that can be read.")
            return state
        if which == "best":
            if not self.best.exists():
                raise DataError(f"{run} has no best policy, since it was never evaluated.")
            return tensor_files.load(self.best)
        if type(which) is not int:
            raise ConfigError(f"checkpoint={which!r} must be 'last', 'best' or a step.")
        if not self.at(which).exists() and self._former_best(which).exists():
            return tensor_files.load(self._former_best(which))
        if not self.at(which).exists() and (best := self.best_so_far()) and best["step"] == which:
            return best
        return upgraded_checkpoint(tensor_files.load(self.require(which)))

    def require(self, step: int) -> Path:
        if not self.at(step).exists():
            steps = ", ".join(
                str(int(path.stem.removeprefix("step_"))) for path in self._numbered()
            )
            raise ConfigError(
                f"{self.folder.parent} has no checkpoint {step}. It has: {steps or 'none'}. "
                "A run keeps more with checkpoint.every and checkpoint.keep."
            )
        return self.at(step)

    def resume(self, buffer: RingBuffer | None, step: int | None = None) -> dict[str, Any] | None:
        """The newest state that is whole, up to `step`, with its rows put back into `buffer`."""
        for path, state in self._readable():
            if step is not None and state["step"] > step:
                continue
            try:
                if buffer is not None:
                    for span in state["pieces"]:
                        tensor_files.verified(self._piece(span))
            except tensor_files.Damaged as error:
                notice(f"{error}, so {path.name} is passed over.")
                continue
            if buffer is not None:
                buffer.load_state_dict(state["buffer"])
                for span in state["pieces"]:
                    buffer.restore(tensor_files.load(self._piece(span)))
            self._pieces, self._is_tentative = state["pieces"], True
            self._later = [each for each in self._numbered() if each > path]
            if step is None:
                while self._later:
                    (damaged := self._later.pop()).replace(damaged.with_suffix(".damaged"))
            elif (self.best_so_far() or state)["step"] > step:
                self._later.append(self.best)
            return state
        if self._numbered():
            raise DataError(
                f"No checkpoint in {self.folder} is whole. To start this run again from its first "
                "step, move that folder away."
            )
        return None

    def _write_best(self, state: dict[str, Any]) -> None:
        self._make(self.folder)
        if self._keeps_best and (former := self.best_so_far()):
            tensor_files.save(self._former_best(former["step"]), former)
        self._keeps_best = False
        tensor_files.save(self.best, state)

    def _former_best(self, step: int) -> Path:
        return self.folder / f"best_{step:012d}.pt"

    def _make(self, *folders: Path) -> None:
        for folder in folders:  # never their parents: a run's folder that was moved must not return
            with writing(folder):
                folder.mkdir(exist_ok=True)

    def _numbered(self) -> list[Path]:
        paths = self.folder.glob("step_*.pt")
        return sorted(path for path in paths if re.fullmatch(r"step_\d{12}\.pt", path.name))

    def _readable(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in reversed(self._numbered()):
            try:
                yield path, upgraded_checkpoint(tensor_files.load(path))
            except tensor_files.Damaged as error:
                notice(f"{error}, so it is passed over.")

    def _piece(self, span: Span) -> Path:
        return self.folder / "buffer" / f"{span[0]:012d}-{span[1]:012d}.pt"

    def _save_new_rows(self, buffer: RingBuffer) -> None:
        # The last piece's final two rows go again: the present has had its outcome since, and the
        # step before it may have been cut short by a resume that was not exact.
        saved = self._pieces[-1][1] if self._pieces else 0
        first, stop = max(saved - 2, buffer.oldest_time), buffer.time + 1
        row_bytes = buffer.num_envs * sum(column[:1].nbytes for column in buffer.columns.values())
        rows = max(PIECE_BYTES // row_bytes, 1)
        new = [(start, min(start + rows, stop)) for start in range(first, stop, rows)]
        for span in new:
            tensor_files.save(self._piece(span), buffer.export(*span))
        held = [span for span in self._pieces if span[1] > buffer.oldest_time and span not in new]
        self._pieces = held + new

    def _prune(self, keep: int) -> None:
        numbered = self._numbered()
        for path in numbered[:-keep]:
            path.unlink()
        self._needs = {path: self._needed_by(path) for path in numbered[-keep:]}
        needed = {self._piece(span) for spans in self._needs.values() for span in spans}
        for path in [*(self.folder / "buffer").iterdir(), *self.folder.glob(".*.partial")]:
            if path not in needed:
                path.unlink()

    def _needed_by(self, path: Path) -> list[Span]:
        if path in self._needs:
            return self._needs[path]
        try:
            return list(tensor_files.load(path)["pieces"])
        except tensor_files.Damaged:
            return []
