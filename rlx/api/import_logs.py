"""`rlx import`: a user's own logs as a Minari dataset."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.config.imports import import_modules
from rlx.datasets.logs import spaces
from rlx.datasets.logs.arrays import read_arrays
from rlx.datasets.logs.ends import EndKind, EndRules, KeepTerminals, TimeLimit
from rlx.datasets.logs.episodes import Episodes, cut
from rlx.datasets.logs.log import Log
from rlx.datasets.logs.reading import Reader, Reading
from rlx.datasets.logs.roles import USUAL, Names
from rlx.datasets.logs.writer import write_episodes
from rlx.datasets.minari.locate import ANOTHER_FOLDER, minari_folder, require_valid_id
from rlx.datasets.minari.storage import DATA, add_checksum, new_storage
from rlx.envs.maker import EnvMaker, registered
from rlx.errors import ConfigError, DataError, nearest
from rlx.util.files import NO_ROOM, require_writable, writing
from rlx.util.progress import notice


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


@dataclass(frozen=True)
class NamedEnv:
    """The env whose spaces the data has."""

    id: str
    kwargs: dict[str, Any]
    picks_leaves: bool = True  # unless the user has

    def closed(self) -> gym.Env[Any, Any]:
        import_modules([])  # its module may be in the working directory
        env = EnvMaker(registered(self.id), self.kwargs)()
        env.close()
        return env


def import_files(
    files: Sequence[str],
    id: str,
    reading: Reading,
    rules: EndRules,
    env: NamedEnv | None,
    actions: spaces.Actions,
    bounds: str | None = None,
) -> Imported:
    if bounds is not None and (env is not None or actions == "discrete"):
        raise ConfigError("--action-bounds is for continuous actions without --env.")
    paths = [Path(file).expanduser() for file in files]
    try:
        "".encode(reading.encoding)
    except LookupError:
        raise ConfigError(
            f"--encoding {reading.encoding} is not known. Try utf-16 or cp1252."
        ) from None
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise DataError(f"{path} is named twice.")
    return _imported([*map(reading.reader, paths)], id, env, actions, rules, bounds)


def import_arrays(
    id: str,
    *,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    actions: spaces.Actions = "auto",
    time_limit: TimeLimit | None = None,
    ends: EndKind | None = None,
    keep_terminals: KeepTerminals | None = None,
    **arrays: Any,
) -> Path:
    """Writes a dataset, and gives its folder. `arrays` are named by the roles of `--map`.

    An observation or action may be a dict of arrays. The other arguments are as `rlx import`'s.
    """
    for role in arrays.keys() - USUAL.keys():
        raise ConfigError(f"import_arrays takes no {role}. {nearest(role, USUAL)}")
    if not isinstance(actions, str) or actions not in ("auto", "discrete", "continuous"):
        raise ConfigError('`actions` is "auto", "discrete" or "continuous". The array is `action`.')
    named = dict(_leaves({role: value for role, value in arrays.items() if value is not None}))
    read = partial(read_arrays, "the arrays", named, {} if "reward" in named else {("reward",): []})
    rules = EndRules(time_limit, ends, keep_terminals, in_python=True)
    if env_kwargs and env is None:
        raise ConfigError("`env_kwargs` needs `env`.")
    named_env = None if env is None else NamedEnv(env, dict(env_kwargs or {}), picks_leaves=False)
    imported = _imported([lambda folder: [read(folder)]], id, named_env, actions, rules)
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


def _imported(
    readers: Sequence[Reader],
    id: str,
    env: NamedEnv | None,
    actions: spaces.Actions,
    rules: EndRules,
    bounds: str | None = None,
) -> Imported:
    require_valid_id(id)
    _require_new(folder := minari_folder(id))
    require_writable(folder.parent, ANOTHER_FOLDER)
    home = next(place for place in folder.parents if place.exists())
    made = None if env is None else env.closed()
    record = None if made is None else made.spec
    with (
        writing(folder, NO_ROOM),
        tempfile.TemporaryDirectory(prefix=".import-", dir=home) as scratch,
    ):
        logs = [log for read in readers for log in read(Path(scratch))]
        if env is not None and made is not None and env.picks_leaves:
            for log in (log for log in logs if log.is_demonstration):
                spaces.fit_leaves(log, made.observation_space)
        _require_alike(logs)
        parts, counts = cut(logs, rules, record.max_episode_steps if record else None)
        if not any(len(part.lengths) for part in parts):
            raise DataError("No step has a next observation: every episode is one row, cut off.")
        if env is None or made is None:
            acted = (
                spaces.action_space(logs, actions)
                if bounds is None
                else spaces.bounded_actions(logs, bounds)
            )
            both = spaces.observation_space(logs), acted
        else:
            both = made.observation_space, made.action_space
            for role in ("observation", "next_observation", "action"):
                spaces.require_fit(logs, role, both[role == "action"], env.id)
        imported = _summary(folder, parts, counts, *both)
        (new := Path(scratch, "dataset")).mkdir()
        sources = ", ".join(Path(log.source).name for log in logs[:10])
        metadata: dict[str, Any] = {
            "dataset_id": id,
            "description": f"Imported by rlx from {sources}.",
        }
        metadata |= {} if ("reward",) in imported.columns else {"rlx_has_rewards": False}
        storage = new_storage(new, both, record, metadata, jpeg=False)
        write_episodes(new / DATA, parts, *both)
        totals = {"total_episodes": len(imported.returns), "total_steps": imported.steps}
        storage.update_metadata(totals | {"dataset_size": storage.get_size()})
        add_checksum(storage, new)
        _require_new(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        new.rename(folder)  # which fails, should another import have filled it meanwhile
    if module := env and env.id.rpartition(":")[0]:
        notice(f"A dataset imports no code. To score a run in {env.id}, add 'imports=[{module}]'.")
    return imported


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


def _summary(
    folder: Path, parts: list[Episodes], counts: Counter[str], *both: gym.Space[Any]
) -> Imported:
    filled = [part for part in parts if len(part.lengths)]
    returns = [
        np.add.reduceat(part.rewards(), part.lengths.cumsum() - part.lengths) for part in filled
    ]
    lengths = np.concatenate([part.lengths for part in filled])
    terminated, log = np.concatenate([part.terminated for part in filled]), parts[0].log
    totals = np.concatenate(returns).tolist(), int(lengths.sum()), int(terminated.sum())
    return Imported(folder, both[0], both[1], *totals, counts, log.names, log.unused)
