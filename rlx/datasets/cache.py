"""Datasets converted once into columns on disk, which every later run maps into memory."""

import hashlib
import json
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.batch import columns
from rlx.datasets.preprocessing import LENGTH, RETURN, Preprocessing, Rows
from rlx.datasets.selection import Choice
from rlx.errors import DataError
from rlx.spec.leaves import OutsideBounds
from rlx.spec.plain import to_plain
from rlx.spec.tree import Array, Leaves
from rlx.util.files import build_once, cache_folder, checksum, read_json, write_json
from rlx.util.processes import usable_cores
from rlx.util.progress import Progress

FORMAT = 2  # raise it when rlx's own reading or preprocessing changes its output
MOST_THREADS = 8
MANIFEST = "manifest.json"
MEND = "Set RLX_CACHE_DIR to a folder that can."
FRAMES_AT_ONCE = 256


@dataclass(frozen=True)
class Converted:
    folder: Path
    columns: Leaves  # a row a step
    finals: Leaves  # this and `lengths`: a row an episode, where a lost life may end one
    lengths: Array
    returns: Array  # of whole episodes, unclipped
    outside: dict[str, int]  # by leaf, how many steps had a value outside its bounds


def converted(
    choose: Callable[[], Sequence[Choice]], preprocessing: Preprocessing, identity: Any
) -> Converted:
    """The episodes that `choose` names, preprocessed. `identity` is all that decides the result."""
    spec = preprocessing.spec
    key = json.dumps([FORMAT, identity, to_plain(spec.observation), to_plain(spec.action)])
    folder = cache_folder() / "datasets" / hashlib.sha256(key.encode()).hexdigest()[:32]
    steps = columns.column_layout(spec)
    layout = steps | {
        ("last", *name[1:]): row for name, row in steps.items() if name[0] == "observation"
    }
    layout |= {LENGTH: ((), np.dtype("int64")), RETURN: ((), np.dtype("float64"))}

    with build_once(folder, MEND, _is_whole) as scratch:
        if scratch is not None:
            _write(scratch, layout, choose(), preprocessing)
    arrays = {
        name: np.asarray(np.memmap(folder / f"{number}.bin", dtype, "r")).reshape(-1, *shape)
        for number, (name, (shape, dtype)) in enumerate(layout.items())
    }
    return Converted(
        folder,
        {name: arrays[name] for name in steps},
        {name[1:]: array for name, array in arrays.items() if name[0] == "last"},
        np.array(arrays[LENGTH]),
        np.array(arrays[RETURN]),
        read_json(folder / MANIFEST)["outside"],
    )


def with_features(
    data: Converted,
    encode: Callable[[tuple[str, ...], Array], Array],
    paths: Sequence[tuple[str, ...]],
    identity: Any,
) -> Converted:
    """With the frames at `paths` encoded, once. `identity` is all that decides how."""
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    folder = data.folder.with_name(f"{data.folder.name}_{key}")
    arrays = [
        (path, x) for path in paths for x in (data.columns["observation", *path], data.finals[path])
    ]
    with build_once(folder, MEND, _is_whole) as scratch:
        if scratch is not None:
            with Progress("Encoding", sum(len(x) for _, x in arrays), "frames") as progress:
                done = 0
                for number, (path, frames) in enumerate(arrays):
                    with (scratch / f"{number}.bin").open("wb") as file:
                        for start in range(0, len(frames), FRAMES_AT_ONCE):
                            file.write(
                                (part := encode(path, frames[start : start + FRAMES_AT_ONCE])).data
                            )
                            progress.update(done := done + len(part))
            write_json(scratch / MANIFEST, _manifest(scratch, {}))
    encoded = [
        np.asarray(np.memmap(folder / f"{number}.bin", np.float32, "r")).reshape(len(frames), -1)
        for number, (_, frames) in enumerate(arrays)
    ]
    steps = {("observation", *path): x for path, x in zip(paths, encoded[::2], strict=True)}
    finals = dict(zip(paths, encoded[1::2], strict=True))
    return replace(data, columns=data.columns | steps, finals=data.finals | finals)


def _manifest(folder: Path, outside: Any) -> dict[str, Any]:
    files = sorted(folder.glob("*.bin"))
    with ThreadPoolExecutor(min(usable_cores(), MOST_THREADS)) as pool:
        sums = dict(zip((file.name for file in files), pool.map(checksum, files), strict=True))
    return {"format": FORMAT, "checksums": sums, "outside": outside}


def _is_whole(folder: Path) -> bool:
    try:
        stored = read_json(folder / MANIFEST)
        return stored == _manifest(folder, stored.get("outside", {}))
    except (DataError, OSError):
        return False


def _write(
    folder: Path, layout: columns.Layout, chosen: Sequence[Choice], preprocessing: Preprocessing
) -> None:
    outside, episodes = Counter[str](), 0
    with ExitStack() as stack, Progress("Converting", len(chosen), "episodes") as progress:
        # They are counted instead, so that every run can say so, and not only this one.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=OutsideBounds))
        files = [stack.enter_context((folder / f"{n}.bin").open("wb")) for n in range(len(layout))]
        for done, (rows, beyond) in enumerate(_in_parallel(chosen, preprocessing), 1):
            lengths = rows[LENGTH]
            rows[columns.FINAL] = np.repeat(episodes + np.arange(len(lengths)), lengths)
            for file, (name, (_, dtype)) in zip(files, layout.items(), strict=True):
                file.write(np.ascontiguousarray(rows[name], dtype).data)
            outside, episodes = outside + Counter(beyond), episodes + len(lengths)
            progress.update(done)
    write_json(folder / MANIFEST, _manifest(folder, outside))


def _in_parallel(chosen: Sequence[Choice], preprocessing: Preprocessing) -> Iterator[Rows]:
    """In order, with few episodes in memory. Decoding and resizing release the GIL."""
    threads = min(usable_cores(), MOST_THREADS) if preprocessing.thread_safe else 1
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Rows]] = deque()
        for dataset, number in chosen:
            pending.append(pool.submit(preprocessing.rows, dataset, number))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
