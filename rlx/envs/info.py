"""The entries of an env's info that the user names, and their summaries over an episode."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rlx.envs.gym_values import Path
from rlx.errors import ConfigError, DataError, mismatch, nearest
from rlx.util.arrays import conformed, to_numpy

SUMMARIES = ("last", "mean", "sum", "max", "min")
FLOAT = np.dtype(np.float32)
Shapes = dict[Path, tuple[int, ...]]


class InfoKey(NamedTuple):
    """Written as `path` or `path:summary`."""

    path: str
    summary: str
    name: str  # in the metrics


def info_keys(written: Sequence[str]) -> list[InfoKey]:
    """A key goes by its path, unless that is listed with several summaries."""
    parsed = {}
    for text in written:
        path, _, summary = text.rpartition(":")
        if path and summary not in SUMMARIES:
            raise ConfigError(
                f"The info key {text} ends in :{summary}, which is no summary. "
                f"{nearest(summary, SUMMARIES)} If the colon is part of the key, write {text}:last."
            )
        parsed[text] = (path, summary) if path else (text, "last")
    paths = [path for path, _ in parsed.values()]
    return [
        InfoKey(path, summary, path if paths.count(path) == 1 else text)
        for text, (path, summary) in parsed.items()
    ]


def entry(info: Any, path: str) -> Any:
    """The value at a dotted path, or None. A key may hold dots itself."""
    if not isinstance(info, Mapping) or path in info:
        return info[path] if isinstance(info, Mapping) else None
    for dot in (place for place, letter in enumerate(path) if letter == "."):
        if (found := entry(info.get(path[:dot]), path[dot + 1 :])) is not None:
            return found
    return None


def entries(info: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from entries(value, (*path, str(key)))
        elif value is not None:
            yield (*path, str(key)), value


def never_given(key: str, path: str, given: Iterable[str], when: str = "never gave") -> str:
    known = sorted(given)
    near = hint if (hint := nearest(path, known)).startswith("Did") else ""
    gives = f"It gives: {', '.join(known) or 'nothing'}."
    return " ".join(filter(None, (f"{key} names {path}, which the env {when}.", near, gives)))


class Tally(NamedTuple):
    """What an episode has given for one key. If nothing, every summary is zero."""

    last: float
    sum: float
    given: float
    max: float
    min: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(values[-1], sum(values), len(values), np.max(values), np.min(values))

    def summary(self, name: str) -> float:
        return self.sum / max(self.given, 1) if name == "mean" else self._asdict()[name]


class KeptInfo:
    """`env.info_keys` as one row of numbers a step, with NaN for an entry that was not given.

    `examples` holds what the env was seen to give. Any other key is taken to be one number.
    """

    def __init__(self, written: Sequence[str] = (), examples: Mapping[Path, Any] = {}) -> None:
        self.given = [".".join(path) for path in examples]
        self.shapes: Shapes = {}
        self.keys: list[tuple[InfoKey, Path]] = []  # of single numbers, which are logged
        for key in info_keys(written):
            within = {
                p: v for p, v in examples.items() if f"{'.'.join(p)}.".startswith(key.path + ".")
            }
            for path, value in (within or {tuple(key.path.split(".")): 0.0}).items():
                self.shapes[path] = _shape_of(value, path)
                if math.prod(self.shapes[path]) == 1:
                    self.keys.append(
                        (key._replace(name=key.name + ".".join(path)[len(key.path) :]), path)
                    )
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        self.spans = dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))
        self.size: int = ends[-1]

    def read(self, info: Mapping[str, Any], out: NDArray[Any]) -> None:
        """Writes to `out`, which has the shape (size,), or (envs, size) for a batched info."""
        batch = out.shape[:-1]
        for path, shape in self.shapes.items():
            name, rows = ".".join(path), out[..., self.spans[path]]
            if (value := entry(info, name)) is None:
                rows[...] = np.nan
                continue
            if isinstance(value, Mapping):
                leaves = ",".join(".".join(leaf) for leaf, _ in entries(value, path))
                raise DataError(
                    f"info[{name!r}] is a branch that the trial episode did not show. In "
                    f"env.info_keys, name its entries: {leaves}."
                )
            values = conformed(value, FLOAT, None, f"info[{name!r}]", "env.info_keys")
            if values.size != rows.size:
                has, wanted = f"shape {values.shape}", f"shape {(*batch, *shape)}"
                raise mismatch(f"info[{name!r}]", has, wanted, "its first value")
            rows[...], given = values.reshape(rows.shape), _given_by(info, path, batch)
            if not np.isfinite(rows[given]).all():
                raise DataError(f"info[{name!r}], which env.info_keys keeps, is not finite.")
            rows[~given] = np.nan

    def columns(self, rows: NDArray[Any]) -> dict[Path, NDArray[Any]]:
        """As `batch.info` has them, with zero for an entry that was not given."""
        filled = np.where(np.isnan(rows), np.float32(0), rows)
        return {
            ("info", *path): filled[:, span].reshape(len(rows), *self.shapes[path])
            for path, span in self.spans.items()
        }


class InfoTotals:
    """What each env's episode has given so far, of the keys that are logged."""

    def __init__(self, kept: KeptInfo, envs: int) -> None:
        self._keys = [key for key, _ in kept.keys]
        self._places = [kept.spans[path].start for _, path in kept.keys]
        self._sums = np.zeros((len(Tally._fields), envs, len(self._keys)))
        self._members = np.zeros(envs, np.int64)  # of a mixture: whose episode each row holds
        self._waiting: dict[tuple[int, int], NDArray[Any]] = {}  # by env and member
        self._seen = np.zeros(len(self._keys), bool)

    def add(self, rows: NDArray[Any], finished: NDArray[Any]) -> list[dict[str, float]]:
        """Takes a step of every env, and gives the summaries of the episodes that it finished."""
        values, (last, total, count, most, least) = rows[:, self._places], self._sums
        given = ~np.isnan(values)
        np.copyto(most, values, where=given & ((count == 0) | (values > most)))
        np.copyto(least, values, where=given & ((count == 0) | (values < least)))
        np.copyto(last, values, where=given)
        np.add(total, values, out=total, where=given)
        count += given
        self._seen |= given.any(0)
        summaries = [
            {
                key.name: Tally(*self._sums[:, env, n]).summary(key.summary)
                for n, key in enumerate(self._keys)
            }
            for env in np.flatnonzero(finished)
        ]
        self.forget(finished)
        return summaries

    def turn_to(self, members: NDArray[Any]) -> None:
        """A mixture's episode may wait while another task has its turn."""
        for env in np.flatnonzero(members != self._members).tolist():
            self._waiting[env, int(self._members[env])] = self._sums[:, env].copy()
            self._sums[:, env] = self._waiting.pop((env, int(members[env])), 0)
            self._members[env] = members[env]

    def forget(self, envs: Any) -> None:
        self._sums[:, envs] = 0

    def unseen(self) -> list[InfoKey]:
        return [key for key, seen in zip(self._keys, self._seen, strict=True) if not seen]

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy(
            {"sums": self._sums, "seen": self._seen, "turns": [self._members, self._waiting]}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = copy.deepcopy(state)
        keys = len(state["seen"])  # a sampler may want more than it did
        self._sums[..., :keys], self._seen[:keys] = state["sums"], state["seen"]
        self._members, self._waiting = state["turns"]


def _shape_of(value: Any, path: Path) -> tuple[int, ...]:
    with suppress(ValueError):  # ragged
        if (array := to_numpy(value)).dtype.kind in "biuf":
            return array.shape
    raise ConfigError(
        f"env.info_keys keeps numbers, but {'.'.join(path)} is {value!r:.60}. Name the other "
        "entries one by one, or encode it in a wrapper."
    )


def _given_by(info: Any, path: Path, batch: tuple[int, ...]) -> NDArray[Any]:
    """In a batched info, Gymnasium marks under `_key` the envs that gave `key`."""
    marks = entry(info, ".".join((*path[:-1], f"_{path[-1]}"))) if batch else None
    return np.ones(batch, bool) if marks is None else to_numpy(marks).astype(bool)
