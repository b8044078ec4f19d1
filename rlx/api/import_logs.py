"""`rlx import`: a user's own logs as a Minari dataset."""

import csv
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minari.dataset.minari_dataset import DATASET_ID_RE

from rlx.config.compose import import_modules
from rlx.datasets.logs import spaces
from rlx.datasets.logs.arrays import read_arrays, read_hdf5, read_npz
from rlx.datasets.logs.episodes import Episodes, cut
from rlx.datasets.logs.log import Log
from rlx.datasets.logs.roles import USUAL, Names, parse_map
from rlx.datasets.logs.tables import read_parquet
from rlx.datasets.logs.text import read_text
from rlx.datasets.logs.writer import write_episodes
from rlx.datasets.minari.locate import ANOTHER_FOLDER, MINARI_ID, minari_folder
from rlx.datasets.minari.storage import DATA, add_checksum, new_storage
from rlx.envs.maker import EnvMaker, registered
from rlx.errors import ConfigError, DataError, UserError, nearest
from rlx.util.files import NO_ROOM, require_writable, writing
from rlx.util.progress import notice

BINARY = {".npz": read_npz, ".parquet": read_parquet, ".pq": read_parquet}
BINARY |= dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5)
TEXT = (".csv", ".tsv", ".tab", ".txt", ".log", ".dat")
Reader = Callable[[Path], Log]
"""It takes a folder for its spools."""


@dataclass(frozen=True)
class Imported:
    folder: Path
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    returns: list[float]
    steps: int
    terminated: int
    counts: dict[str, int]  # of the episodes that something happened to
    columns: Names  # of the first file
    unused: list[str]


def import_files(
    files: Sequence[str],
    id: str,
    env: str | None,
    mapping: Sequence[str],
    actions: spaces.Actions = "auto",
    decimal: str = ".",
    encoding: str = "utf-8-sig",
) -> Imported:
    given, paths = parse_map(mapping), [Path(file).expanduser() for file in files]
    try:
        "".encode(encoding)
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is not known. Try utf-16 or cp1252.") from None
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1 or not path.is_file():
            raise DataError(f"{path} is {'named twice' if count > 1 else 'not a file'}.")
    as_text = partial(read_text, decimal=decimal, encoding=encoding)
    readers: dict[str, Any] = BINARY | dict.fromkeys(TEXT, as_text)
    for path in paths:
        if path.suffix.lower() not in readers:
            raise DataError(f"{path} is of no kind that rlx reads: {', '.join(readers)}.")
    own = [partial(_read, readers[path.suffix.lower()], path, given) for path in paths]
    return _imported(own, id, env, actions)


def import_arrays(
    id: str, *, env: str | None = None, actions: spaces.Actions = "auto", **arrays: Any
) -> Path:
    """Writes a dataset, and gives its folder. `arrays` are named by the roles of `--map`.

    An observation or action may be a dict of arrays.
    """
    for role in arrays.keys() - USUAL.keys():
        raise ConfigError(f"import_arrays takes no {role}. {nearest(role, USUAL)}")
    if not isinstance(actions, str) or actions not in ("auto", "discrete", "continuous"):
        raise ConfigError('`actions` is "auto", "discrete" or "continuous". The array is `action`.')
    named = dict(_leaves({role: value for role, value in arrays.items() if value is not None}))
    read = partial(read_arrays, "the arrays", named, {} if "reward" in named else {("reward",): []})
    imported = _imported([read], id, env, actions)
    for what, count in imported.counts.items():
        notice(f"{count:,} episodes {what}.")
    return imported.folder


def _leaves(arrays: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}/")
            continue
        try:
            yield f"{prefix}{name}", np.asarray(value)
        except ValueError:
            raise DataError(f"{prefix}{name} is ragged. Put its episodes end to end.") from None


def _read(reader: Any, path: Path, given: Names, folder: Path) -> Log:
    try:
        log: Log = reader(path, given, folder)
    except (
        OSError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        csv.Error,
        NotImplementedError,
    ) as error:
        if isinstance(error, UserError) or getattr(error, "errno", None) in NO_ROOM:
            raise
        raise DataError(f"{path} cannot be read: {error}") from None
    return log


def _imported(
    readers: Sequence[Reader], id: str, env: str | None, actions: spaces.Actions
) -> Imported:
    if not (MINARI_ID.fullmatch(id) and DATASET_ID_RE.fullmatch(id)):
        raise ConfigError(f"--id {id} must be a Minari id, such as plant-v0 or mine/plant-v0.")
    _require_new(folder := minari_folder(id))
    require_writable(folder.parent, ANOTHER_FOLDER)
    home = next(place for place in folder.parents if place.exists())
    made = None if env is None else _closed_env(env)
    record = None if made is None else made.spec
    with (
        writing(folder, NO_ROOM),
        tempfile.TemporaryDirectory(prefix=".import-", dir=home) as scratch,
    ):
        logs = [read(Path(scratch)) for read in readers]
        _require_alike(logs)
        parts = [cut(log, record.max_episode_steps if record else None) for log in logs]
        if not any(len(part.lengths) for part in parts):
            raise DataError("No step has a next observation: every episode is one row, cut off.")
        if made is None:
            both = spaces.observation_space(logs), spaces.action_space(logs, actions)
        else:
            both = made.observation_space, made.action_space
            for log in logs:
                for role in ("observation", "next_observation", "action"):
                    spaces.require_fit(log, role, both[role == "action"], str(env))
        imported = _summary(folder, parts, *both)
        (new := Path(scratch, "dataset")).mkdir()
        sources = ", ".join(Path(log.source).name for log in logs[:10])
        metadata = {"dataset_id": id, "description": f"Imported by rlx from {sources}."}
        storage = new_storage(new, both, record, metadata, jpeg=False)
        write_episodes(new / DATA, parts, *both)
        totals = {"total_episodes": len(imported.returns), "total_steps": imported.steps}
        storage.update_metadata(totals | {"dataset_size": storage.get_size()})
        add_checksum(storage, new)
        _require_new(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        new.rename(folder)  # which fails, should another import have filled it meanwhile
    if module := (env or "").rpartition(":")[0]:
        notice(f"A dataset imports no code. To score a run in {env}, add 'imports=[{module}]'.")
    return imported


def _closed_env(env_id: str) -> gym.Env[Any, Any]:
    import_modules([])  # its module may be in the working directory
    env = EnvMaker(registered(env_id), {})()
    env.close()
    return env


def _require_alike(logs: list[Log]) -> None:
    """So that the summary, which names the first file's columns, holds for all."""
    first = logs[0]
    for log in logs[1:]:
        for field in first.names | log.names:
            ours, theirs = (each.names.get(field, []) for each in (first, log))
            if ours != theirs and not len(ours) == len(theirs) == 1:
                raise DataError(
                    f"For {'.'.join(field)}, {first.source} has {','.join(ours) or 'nothing'}, but "
                    f"{log.source} has {','.join(theirs) or 'nothing'}. Name the columns in --map, "
                    "or import the files apart and list both in dataset.id."
                )


def _require_new(folder: Path) -> None:
    if folder.exists():
        raise ConfigError(f"That dataset exists already, in {folder}. Choose another --id.")


def _summary(folder: Path, parts: list[Episodes], *both: gym.Space[Any]) -> Imported:
    filled = [part for part in parts if len(part.lengths)]
    returns = [
        np.add.reduceat(part.rewards(), part.lengths.cumsum() - part.lengths) for part in filled
    ]
    lengths = np.concatenate([part.lengths for part in filled])
    terminated, log = np.concatenate([part.terminated for part in filled]), parts[0].log
    longest = terminated & (lengths == lengths.max())
    if longest.sum() > 2 and ("truncated",) not in log.names:
        name = log.names["terminated",][0]
        notice(
            f"{name} ends {longest.sum():,} episodes at step {lengths.max()}, and none is longer. "
            f"If that is a time limit, add --map truncated={name} terminated= (or give both)."
        )
    counts = sum((part.counts for part in parts), Counter[str]())
    totals = np.concatenate(returns).tolist(), int(lengths.sum()), int(terminated.sum())
    return Imported(folder, both[0], both[1], *totals, counts, log.names, log.unused)
