"""Cutting logs into episodes, so that every step has its true next observation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlx.datasets.logs.ends import EndRules, Ends, settled
from rlx.datasets.logs.log import Array, Log
from rlx.datasets.logs.steps import Steps, read_steps
from rlx.datasets.logs.terminals import after_first_terminal, refuse_lasting_terminals
from rlx.errors import DataError

SHORTENED = "were cut off without a last observation, and lose their last step"
EMPTIED = "of these had no other step, and are left out"
JUMPED = "end where a next observation is not the following observation"
KEPT_WHOLE = "have terminal flags before their last step, which are ignored"
TRIMMED = "go on after their first terminal step, and lose those steps"


@dataclass(frozen=True)
class Episodes:
    log: Log
    steps: Array  # each step's row, episode after episode
    observations: Array  # the row of each step's observation
    lengths: Array  # this and the rest: one for each episode
    terminated: Array
    last: Array  # the last observation's row, or -1 while it is unknown
    last_is_next: bool  # whether that is a row of next_observation

    def rewards(self) -> Array:
        if (spool := self.log.fields.get(("reward",))) is None:
            return np.zeros(len(self.steps))
        return spool.read(0, len(spool)).reshape(-1)[self.steps].astype(np.float64, copy=False)


def cut(
    logs: Sequence[Log], rules: EndRules, env_limit: int | None
) -> tuple[list[Episodes], Counter[str]]:
    """Each log's episodes, and counts of the episodes that something happened to."""
    each, counts = [read_steps(log) for log in logs], Counter[str]()
    if logs[0].is_demonstration and rules.keep_terminals is None:
        # Their flag is true from the first success on, and cloning wants the steps after it too.
        counts[KEPT_WHOLE] += sum(map(_with_early_terminals, each))
        each = [replace(steps, terminated=steps.terminated & steps.breaks) for steps in each]
    if logs[0].is_demonstration and not (logs[0].of("reward") or rules.ends or rules.time_limit):
        rules = replace(rules, ends="terminated", time_limit="none")  # which loses no step
    if rules.keep_terminals is None:
        refuse_lasting_terminals(each, rules)
    parts, ends = zip(*(_split(steps, rules, counts) for steps in each), strict=True)
    del each  # a large log has no room for these beside the copies below
    terminated, decided = settled(logs, ends, rules, env_limit)
    counts += decided
    by_log = np.split(terminated, np.cumsum([len(part.lengths) for part in parts])[:-1])
    closed = [_closed(part, own, counts) for part, own in zip(parts, by_log, strict=True)]
    return closed, +counts


def _with_early_terminals(steps: Steps) -> int:
    return len(np.unique(steps.breaks.cumsum()[steps.terminated & ~steps.breaks]))


def _split(steps: Steps, rules: EndRules, counts: Counter[str]) -> tuple[Episodes, Ends]:
    """The episodes with all their steps and flags, before it is settled how they ended."""
    log, rows, has_next = steps.log, steps.rows, bool(steps.log.of("next_observation"))
    terminated = steps.terminated & (rules.keep_terminals != "none")
    dropped = np.zeros(len(rows), bool)
    if rules.keep_terminals == "first":
        dropped = after_first_terminal(steps)
    goes_on = np.roll(dropped, -1)
    ends = (steps.breaks | terminated) & ~goes_on
    if rules.steps is not None:
        ends |= _at_every(rules.steps, ends)
    observations, last = _observation_rows(steps, ends)

    trimmed = np.flatnonzero(goes_on & ~dropped)
    if not has_next:
        last[trimmed] = observations[trimmed + 1]
    ends[trimmed] = True
    finals = np.flatnonzero(ends & ~dropped)
    lengths = np.diff(finals, prepend=-1)
    if len(trimmed):
        lengths = np.diff((~dropped).cumsum()[finals], prepend=0)
        rows, observations = rows[~dropped], observations[~dropped]

    terminated, last = terminated[finals], last[finals]
    jumps = steps.jumps[finals] & ~terminated
    counts[TRIMMED] += len(trimmed)
    counts[JUMPED] += int(jumps.sum())
    # Where nothing else tells episodes apart, a jump is the end of one.
    at_gap = jumps & (log.ids is not None or log.boundaries is not None or log.is_episode)
    unfinished = _unfinished(steps.rows[finals], lengths)
    return (
        Episodes(log, rows, observations, lengths, terminated, last, has_next),
        Ends(lengths, terminated, steps.truncated[finals], at_gap, unfinished, last >= 0),
    )


def _at_every(limit: int, ends: Array) -> Array:
    """The steps at which a time limit strikes, counted from each of the `ends`."""
    finals = np.flatnonzero(ends)
    starts = np.repeat(np.r_[0, finals[:-1] + 1], np.diff(finals, prepend=-1))
    struck: Array = (np.arange(len(ends)) - starts) % limit == limit - 1
    return struck


def _observation_rows(steps: Steps, ends: Array) -> tuple[Array, Array]:
    """For each step, the row of its observation, and at an end that of the last one, or -1."""
    log, rows = steps.log, steps.rows
    if log.of("next_observation"):
        return rows, rows
    count = len(next(iter(log.of("action").values())))
    if not (extra := len(next(iter(log.of("observation").values()))) - count):
        return rows, steps.last
    # Each episode has one more row of observations, or the last episode has.
    if extra not in (1, ends.sum()) or (np.diff(rows) != 1).any():
        wanted = f"one for each of the {count} steps, or one more for each of {ends.sum()} episodes"
        raise DataError(f"{log.source} has {count + extra} observations, but needs {wanted}.")
    observations = rows + (ends.cumsum(dtype=rows.dtype) - ends) * (extra > 1)
    return observations, np.where((rows == rows[-1]) | (extra > 1), observations + 1, -1)


def _unfinished(final_rows: Array, lengths: Array) -> Array:
    """Several episodes that fill the file's last rows, or a last one that is the shortest."""
    descending = np.sort(final_rows)[::-1]
    together = int((descending[0] - descending == np.arange(len(descending))).sum())
    at_end: Array = final_rows > descending[0] - together
    if together == 1 and (len(lengths) == 1 or lengths[at_end][0] >= lengths[~at_end].min()):
        at_end[:] = False
    return at_end


def _closed(part: Episodes, terminated: Array, counts: Counter[str]) -> Episodes:
    """With a last observation for each episode."""
    finals = part.lengths.cumsum() - 1
    # Nothing is learnt from what follows a terminal step, so its own observation may stand in.
    shortened = (part.last < 0) & ~terminated
    last = np.where(part.last < 0, part.observations[finals], part.last)
    kept = (lengths := part.lengths - shortened) > 0
    counts[SHORTENED] += int(shortened.sum())
    counts[EMPTIED] += int((~kept).sum())
    return replace(
        part,
        steps=np.delete(part.steps, finals[shortened]),
        observations=np.delete(part.observations, finals[shortened]),
        lengths=lengths[kept],
        terminated=terminated[kept],
        last=last[kept],
    )
