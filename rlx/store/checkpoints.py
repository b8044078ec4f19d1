"""A run's `checkpoints/`: numbered states, the best policy, and the buffers in pieces."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from rlx.errors import ConfigError, DataError
from rlx.ranges import Natural
from rlx.spec import EnvSpec
from rlx.spec.plain import from_plain, to_plain
from rlx.store import tensor_files
from rlx.store.migrations import upgraded_checkpoint
from rlx.store.pieces import Pieces, Ring
from rlx.util.files import write_bytes, writing
from rlx.util.progress import notice

Which = Literal["last", "best"] | Natural
"""A checkpoint: a number is its step."""


def plain_spec(spec: EnvSpec) -> dict[str, Any]:
    plain: dict[str, Any] = {name: to_plain(vars(spec)[name]) for name in ("observation", "action")}
    return plain | ({"privileged": [*map(list, spec.privileged)]} if spec.privileged else {})


def spec_of(state: dict[str, Any]) -> EnvSpec:
    if "team" in state:
        raise ConfigError("That run has several agents, but this takes a run with one.")
    plain = state["spec"]
    observation, action = (from_plain(plain[name], name) for name in ("observation", "action"))
    return EnvSpec(observation, action, tuple(map(tuple, plain.get("privileged", ()))))


def part_name(part: str, policy: int) -> str:
    """In a checkpoint, for a part that each of a run's policies has."""
    return f"{part} {policy}" if policy else part


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best, self.initial = folder / "best.pt", folder / "initial.pt"
        self.teacher, self.opponents = folder / "teacher.pt", folder / "opponents.pt"
        self._pieces: list[Pieces] = []  # for each buffer
        self._needs: dict[Path, list[Path]] = {}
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

    def save(self, state: dict[str, Any], rings: Sequence[Ring], keep: int) -> None:
        self._make(self.folder, self.folder / "buffer")
        self._pieces = self._pieces or self._pieces_of({"buffers": [{"pieces": []}] * len(rings)})
        with self.commit():
            buffers = []
            for pieces, ring in zip(self._pieces, rings, strict=True):
                pieces.save_new_rows(ring)
                buffers.append({"counters": ring.state_dict(), "pieces": pieces.spans})
            path = self.at(state["step"])
            tensor_files.save(path, state | {"buffers": buffers, "format": tensor_files.NEWEST})
        self._needs[path] = [file for pieces in self._pieces for file in pieces.files]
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

    def put_copy(self, path: Path, state: dict[str, Any]) -> None:
        """Of what the run takes from another: `initial`, `teacher` or `opponents`."""
        self._make(self.folder)
        tensor_files.save(path, state)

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

    def resume(self, rings: Sequence[Ring], step: int | None = None) -> dict[str, Any] | None:
        """The newest state that is whole, up to `step`, with its rows put back into `rings`."""
        for path, state in self._readable():
            if step is not None and state["step"] > step:
                continue
            pieces = self._pieces_of(state)
            try:
                for each in pieces:
                    each.verify()
            except tensor_files.Damaged as error:
                notice(f"{error}, so {path.name} is passed over.")
                continue
            for each, ring, saved in zip(pieces, rings, state["buffers"], strict=True):
                each.put_back(ring, saved["counters"])
            self._pieces, self._is_tentative = pieces, True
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

    def _pieces_of(self, state: dict[str, Any]) -> list[Pieces]:
        buffers = enumerate(state["buffers"])
        return [Pieces(self.folder / "buffer", number, each["pieces"]) for number, each in buffers]

    def _prune(self, keep: int) -> None:
        numbered = self._numbered()
        for path in numbered[:-keep]:
            path.unlink()
        self._needs = {path: self._needed_by(path) for path in numbered[-keep:]}
        needed = {file for files in self._needs.values() for file in files}
        for path in [*(self.folder / "buffer").iterdir(), *self.folder.glob(".*.partial")]:
            if path not in needed:
                path.unlink()

    def _needed_by(self, path: Path) -> list[Path]:
        if path in self._needs:
            return self._needs[path]
        try:
            pieces = self._pieces_of(upgraded_checkpoint(tensor_files.load(path)))
        except tensor_files.Damaged:
            return []
        return [file for each in pieces for file in each.files]
