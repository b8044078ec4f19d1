"""A log's rows as checked steps in order, with all that the log says about their ends."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlx.datasets.logs.log import Array, Log, Spool
from rlx.errors import DataError

GAP = "is empty, NaN or too large"
LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class Steps:
    log: Log
    rows: Array  # this and the rest: one for each step, id after id
    terminated: Array
    truncated: Array
    jumps: Array  # no id or timeout ends here, but the next observation is not the following one
    breaks: Array  # an episode ends here, whatever `terminated` says
    last: Array  # the row that follows with an observation alone, or -1


def read_steps(log: Log) -> Steps:
    rows = _rows(log)
    only_observed = _rows_without_a_step(log, rows)
    order: Array = np.arange(rows, dtype=np.int32 if rows < 2**30 else np.int64)
    ends = np.zeros(rows, bool)
    if log.ids is not None:
        order = np.argsort(log.ids, stable=True).astype(order.dtype)
        ends[:-1] = np.diff(log.ids[order]) != 0
    if log.boundaries is not None:
        ends[log.boundaries[log.boundaries > 0] - 1] = True
    ends[-1] = True
    terminated, truncated = (
        _flags(log, r, order, ends, only_observed) for r in ("terminated", "truncated")
    )
    ends |= truncated
    any_end = ends | terminated

    # A row with an observation alone closes the episode of the row before it.
    closing = np.flatnonzero(only_observed[order])
    follows_a_step = (closing > 0) & ~only_observed[order[closing - 1]]
    if log.ids is not None:
        follows_a_step &= log.ids[order[closing]] == log.ids[order[closing - 1]]
    closes = follows_a_step & (any_end[closing] | any_end[closing - 1])
    if (gaps := order[closing[~closes]]).size:
        raise log.fault(next(iter(log.of("action").values())), int(gaps.min()), 0, GAP)
    last: Array = np.full(rows, -1, order.dtype)
    last[closing - 1], ends[closing - 1] = order[closing], True
    terminated[closing - 1] |= terminated[closing]
    truncated[closing - 1] |= truncated[closing]
    steps, ends, terminated, truncated, last = (
        np.delete(each, closing) for each in (order, ends, terminated, truncated, last)
    )

    jumps = np.zeros(len(steps), bool)
    if log.of("next_observation"):
        _require_rows(log, "observation", rows)
        jumps = _jumps(log, steps) & ~ends
    return Steps(log, steps, terminated, truncated, jumps, ends | jumps, last)


def _rows(log: Log) -> int:
    rows = len(next(iter(log.of("action").values())))
    for role in ("action", "reward", "next_observation"):
        _require_rows(log, role, rows)
    _require_rows(log, "observation", len(next(iter(log.of("observation").values()))))
    for role in ("reward", "terminated", "truncated"):
        if (spool := log.fields.get((role,))) is not None and np.prod(spool.shape) != 1:
            raise DataError(f"In {log.source}, {spool.names[0]} must have one number a step.")
    return rows


def _require_rows(log: Log, role: str, rows: int) -> None:
    for spool in log.of(role).values():
        if len(spool) != rows:
            raise DataError(
                f"In {log.source}, {spool.names[0]} has {len(spool)} rows, but must have {rows}."
            )


def _rows_without_a_step(log: Log, rows: int) -> Array:
    """Those with a blank action, as beside a last observation. Other gaps are refused."""
    blank = np.ones(rows, bool)
    for spool in log.of("action").values():
        for start, block in spool.blocks():
            blank[start : start + len(block)] &= np.isnan(block).all(1)
    # A reward there belongs to some step, and there is no telling to which.
    for spool in log.of("reward").values():
        rewards = spool.read(0, rows).reshape(-1)
        blank &= np.isnan(rewards) | ((rewards == 0) & (log.ids is not None))
    faults = [
        (row, number, field)
        for field, spool in log.fields.items()
        if field[0] not in ("terminated", "truncated")
        for row, number in _first_gap(spool, None if field[0] == "observation" else blank)
    ]
    if faults:
        row, number, field = min(faults)
        raise log.fault(log.fields[field], row, number, GAP)
    return blank


def _first_gap(spool: Spool, spared: Array | None) -> Iterator[tuple[int, int]]:
    for start, block in spool.blocks() if spool.dtype.kind == "f" else ():
        gaps = ~(np.abs(block) <= LARGEST)
        if spared is not None:
            gaps[spared[start : start + len(block)]] = False
        if gaps.any():
            row, number = np.argwhere(gaps)[0]
            yield start + int(row), int(number)
            return


def _flags(log: Log, role: str, order: Array, ends: Array, spared: Array) -> Array:
    """In `order`. A file may also have one flag for each episode."""
    flags = np.zeros(len(order), bool)
    if (spool := log.fields.get((role,))) is None:
        return flags
    values = spool.read(0, len(spool)).reshape(-1)
    per_step = len(values) == len(order) or len(values) != ends.sum()
    if per_step:
        _require_rows(log, role, len(order))
    odd = (values != 0) & (values != 1) & ~(np.isnan(values) & (per_step and spared))
    if odd.any():
        value = values[row := int(odd.argmax())]
        raise log.fault(
            spool, row, 0, GAP if np.isnan(value) else f"is {value:g}, not true or false"
        )
    flags[slice(None) if per_step else ends] = (values == 1)[order if per_step else slice(None)]
    return flags


def _jumps(log: Log, steps: Array) -> Array:
    """Whether each step's next observation differs from the observation of the step after it."""
    now, following = log.of("observation"), log.of("next_observation")
    if {path: s.shape for path, s in now.items()} != {p: s.shape for p, s in following.items()}:
        raise DataError(
            f"In {log.source}, observations and next observations differ in shape. Name the "
            "latter with --map next_observation=NAMES, or write next_observation= alone."
        )
    jumps = np.zeros(len(steps), bool)
    for path, spool in now.items():
        for start in range(0, len(steps) - 1, spool.block):
            rows = steps[start : start + spool.block + 1]
            close = np.isclose(following[path].take(rows[:-1]), spool.take(rows[1:]), atol=1e-7)
            jumps[start : start + len(close)] |= ~close.reshape(len(close), -1).all(1)
    return jumps
