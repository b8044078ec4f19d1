"""Datasets converted once into columns on disk, which every later run maps into memory."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlx.batch import columns
from rlx.datasets.minari.reader import StoredDataset
from rlx.datasets.playback import Wrap, played
from rlx.datasets.selection import Choice
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.leaves import check_finite
from rlx.spec.plain import to_plain
from rlx.spec.tree import Array, Leaves
from rlx.util.files import build_once, cache_folder
from rlx.util.processes import usable_cores
from rlx.util.progress import Progress

FORMAT = 1  # raise it when rlx's own reading or preprocessing changes its output
MOST_THREADS = 8
LENGTH, RETURN = ("length",), ("return",)


@dataclass(frozen=True)
class Converted:
    columns: Leaves  # a row a step
    finals: Leaves  # this and the rest: a row an episode
    lengths: Array
    returns: Array


def converted(
    choose: Callable[[], Sequence[Choice]], wrap: Wrap, spec: EnvSpec, identity: Any
) -> Converted:
    """The episodes that `choose` names, after `wrap`. `identity` is all that decides the result."""
    key = json.dumps([FORMAT, identity, to_plain(spec.observation), to_plain(spec.action)])
    folder = cache_folder() / "datasets" / hashlib.sha256(key.encode()).hexdigest()[:32]
    steps = columns.column_layout(spec)
    layout = steps | {
        ("last", *name[1:]): row for name, row in steps.items() if name[0] == "observation"
    }
    layout |= {LENGTH: ((), np.dtype("int64")), RETURN: ((), np.dtype("float64"))}

    with build_once(folder) as scratch:
        if scratch is not None:
            _write(scratch, layout, choose(), wrap, spec)
    arrays = {
        name: np.asarray(np.memmap(folder / f"{number}.bin", dtype, "r")).reshape(-1, *shape)
        for number, (name, (shape, dtype)) in enumerate(layout.items())
    }
    return Converted(
        {name: arrays[name] for name in steps},
        {name[1:]: array for name, array in arrays.items() if name[0] == "last"},
        np.array(arrays[LENGTH]),
        np.array(arrays[RETURN]),
    )


def _write(
    folder: Path, layout: columns.Layout, chosen: Sequence[Choice], wrap: Wrap, spec: EnvSpec
) -> None:
    with ExitStack() as stack, Progress("Converting", len(chosen), "episodes") as progress:
        files = [stack.enter_context((folder / f"{n}.bin").open("wb")) for n in range(len(layout))]
        for position, rows in enumerate(_in_parallel(chosen, wrap, spec)):
            rows[columns.FINAL] = np.full(len(rows[columns.REWARD]), position)
            for file, (name, (_, dtype)) in zip(files, layout.items(), strict=True):
                file.write(np.ascontiguousarray(rows[name], dtype).data)
            progress.update(position + 1)


def _in_parallel(chosen: Sequence[Choice], wrap: Wrap, spec: EnvSpec) -> Iterator[Leaves]:
    """In order, with few episodes in memory. Decoding and resizing release the GIL."""
    threads = min(usable_cores(), MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Leaves]] = deque()
        for dataset, number in chosen:
            pending.append(pool.submit(_rows, dataset, number, wrap, spec))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _rows(dataset: StoredDataset, number: int, wrap: Wrap, spec: EnvSpec) -> Leaves:
    episode = played(dataset, number, wrap, spec.observation)
    steps = len(episode.rewards)
    rows: Leaves = {
        columns.ACTION: episode.actions[()],
        columns.TERMINATED: episode.terminated,
        columns.TRUNCATED: episode.truncated,
        columns.AGE: np.arange(steps),
        LENGTH: np.array([steps]),
        RETURN: np.array([episode.rewards.sum(dtype=np.float64)]),
    }
    with dataset.blamed(f"episode {number} after preprocessing"), np.errstate(over="ignore"):
        rows[columns.REWARD] = episode.rewards.astype(np.float32)
        check_finite(rows[columns.REWARD], "rewards", "what can be learnt from")
        for path, leaf in tensor_leaves(spec.observation).items():
            name, source = tree.leaf_name("observations", path), "the wrappers' space"
            values = leaf.conform(episode.observations[path], (steps + 1,), name, source)
            leaf.check_values(values, name, source)
            rows["observation", *path], rows["last", *path] = values[:-1], values[-1:]
    return rows
