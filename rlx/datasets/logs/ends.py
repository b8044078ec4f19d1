"""Whether each episode terminated or was cut off. What a log leaves open is asked of the user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from rlx.datasets.logs.log import Array, Log
from rlx.errors import ConfigError, DataError

TimeLimit = int | Literal["none"]
EndKind = Literal["terminated", "truncated"]
KeepTerminals = Literal["first", "all", "none"]

LIMITED = "are flagged at the time limit, and count as timeouts"
EARLY = "end before the time limit without a flag, and count as terminated"
UNFINISHED = "seem unfinished at the end of their file, and count as cut off"
FEW = 10  # fewer steps make no time limit, and fewer episodes no pattern


@dataclass(frozen=True)
class EndRules:
    """What the user has said about the ends. None is what they have left out."""

    time_limit: TimeLimit | None = None
    ends: EndKind | None = None
    keep_terminals: KeepTerminals | None = None
    in_python: bool = False

    def __post_init__(self) -> None:
        limit = self.time_limit
        if not (limit > 0 if isinstance(limit, int | np.integer) else limit in (None, "none")):
            raise ConfigError(f"The time limit is a number of steps or 'none', not {limit!r}.")
        if self.ends not in (None, "terminated", "truncated"):
            raise ConfigError('`ends` is "terminated" or "truncated".')
        if self.keep_terminals not in (None, "first", "all", "none"):
            raise ConfigError('`keep_terminals` is "first", "all" or "none".')

    @property
    def steps(self) -> int | None:
        return None if self.time_limit is None or self.time_limit == "none" else self.time_limit

    def option(self, name: str, value: int | str) -> str:
        """As the user would write it."""
        return f"{name}={value!r}" if self.in_python else f"--{name.replace('_', '-')} {value}"

    def role(self, name: str) -> str:
        return f"{name}=ARRAY" if self.in_python else f"--map {name}=NAME"


@dataclass(frozen=True)
class Ends:
    """How a log shows the end of each of its episodes."""

    lengths: Array
    terminated: Array  # this and the next: by the log's flags
    truncated: Array
    at_gap: Array  # rows are missing, and the episode goes on after them
    unfinished: Array  # it seems to have been running when the file ended
    has_last: Array  # whether its last observation is known


def settled(
    logs: Sequence[Log], each: Sequence[Ends], rules: EndRules, env_limit: int | None
) -> tuple[Array, Counter[str]]:
    """Whether each episode terminated, and counts of those that rlx decided.

    All logs are judged together, since each may hold a single episode.
    """
    ends = Ends(*(np.concatenate([getattr(own, f.name) for own in each]) for f in fields(Ends)))
    log, limit = logs[0], rules.steps
    if rules.ends is None:
        _refuse_single_steps(log, ends, rules)
    if rules.time_limit is None and env_limit is not None:
        if ends.lengths.max() <= env_limit:
            limit = env_limit
        elif rules.ends is None:
            _refuse_overlong(log, ends, rules, env_limit)
    if rules.ends is None and rules.time_limit is None and len(ends.lengths) == len(logs):
        _refuse_endless(log, ends, rules, limit)
    if ("terminated",) in log.names and (ends.terminated.any() or rules.ends is None):
        return _by_flags(log, ends, rules, limit)
    return _by_lengths(log, ends, rules, limit)


def _by_flags(
    log: Log, ends: Ends, rules: EndRules, limit: int | None
) -> tuple[Array, Counter[str]]:
    """Many logs raise their one flag at any end, whatever its name is."""
    name, terminated = log.names["terminated",][0], ends.terminated
    if ends.truncated.any() and rules.steps is None:
        both = terminated & ends.truncated
        if rules.ends == "truncated" or (rules.ends is None and _is_done(log, "terminated")):
            return terminated & ~both, Counter()
        always_both = both.sum() == ends.truncated.sum() > 1
        if rules.ends is None and always_both and not _is_done(log, "truncated"):
            raise DataError(
                f"In {log.source}, {name} is also true at each of the {both.sum():,} timeouts. If "
                f"it marks any end, add {rules.option('ends', 'truncated')}. If the task itself "
                f"ends there, add {rules.option('ends', 'terminated')}."
            )
        return terminated, Counter()
    if _is_done(log, "terminated"):
        terminated = terminated & ~ends.truncated
    # A flag that is false at the limit in some episodes does tell the two kinds apart.
    if (at_limit := ends.lengths == limit).any():
        limited = at_limit & terminated[at_limit].all()
        return terminated & ~limited, Counter({LIMITED: int(limited.sum())})
    longest = ends.lengths == ends.lengths.max()
    is_open = rules.time_limit is None and ("truncated",) not in log.names
    if is_open and terminated[longest].all() and (length := _likely_limit(ends.lengths)):
        raise DataError(
            f"In {log.source}, {name} ends {longest.sum():,} of {len(longest):,} episodes at step "
            f"{length}, and none is longer. If that is a time limit, add "
            f"{rules.option('time_limit', length)}. If the task itself ends there, add "
            f"{rules.option('time_limit', 'none')}."
        )
    return terminated, Counter()


def _is_done(log: Log, role: str) -> bool:
    """Gym's `done` marks both kinds of end."""
    return log.names.get((role,), [""])[0].lower().startswith("done")


def _by_lengths(
    log: Log, ends: Ends, rules: EndRules, limit: int | None
) -> tuple[Array, Counter[str]]:
    """Without a flag, an episode that ends before a known time limit has terminated."""
    unflagged = ~ends.truncated & ~ends.at_gap & (ends.lengths != limit)
    if rules.ends is not None or len(unflagged) == 1:
        return unflagged & (rules.ends == "terminated"), Counter()
    early, likely = unflagged & ~ends.unfinished, _likely_limit(ends.lengths)
    if limit is None:
        must_ask = early.any() or (unflagged.any() and not ends.truncated.any())
    else:  # the log may have had a shorter limit than the env
        is_even = likely not in (None, limit) or np.ptp(ends.lengths) == 0
        must_ask = early.any() and is_even and rules.time_limit is None
    if must_ask:
        length = likely or "STEPS"
        raise DataError(
            f"In {log.source}, no flag says why {unflagged.sum():,} episodes end, after "
            f"{_span(ends.lengths[unflagged])} steps. Add {rules.option('ends', 'terminated')} if "
            f"the task ended them all, {rules.option('ends', 'truncated')} if all were cut off, or "
            f"{rules.option('time_limit', length)} if those of that length were cut off and "
            f"shorter ones terminated. If there is such a flag, add {rules.role('terminated')}."
        )
    return early, Counter({EARLY: int(early.sum()), UNFINISHED: int((unflagged & ~early).sum())})


def _likely_limit(lengths: Array) -> int | None:
    """The greatest length, if more episodes have it than chance would give."""
    longest = int(lengths.max())
    count, just_below = (lengths == longest).sum(), (lengths == longest - 1).sum()
    stand_apart = (lengths > 0.8 * longest).sum() == count
    is_common = count > 2 * just_below and (count > 2 or (count == 2 and stand_apart))
    return longest if is_common and longest >= FEW else None


def _span(lengths: Array) -> str:
    return " to ".join(f"{length:,}" for length in sorted({lengths.min(), lengths.max()}))


def _refuse_single_steps(log: Log, ends: Ends, rules: EndRules) -> None:
    single = (ends.lengths == 1) & ~ends.terminated
    if single.sum() < FEW or single.mean() <= 0.5:
        return
    roles = "episode", "truncated", "next_observation"
    causes = [f"{role}={own[0]}" for field, own in log.names.items() if (role := field[0]) in roles]
    raise DataError(
        f"In {log.source}, {single.sum():,} of {len(single):,} episodes would be a single step, as "
        f"cut by {' and '.join(causes) or 'the layout'}. Check that, and name the episodes' ids "
        f"with {rules.role('episode')}. If the steps do stand alone, add "
        f"{rules.option('ends', 'truncated')} or {rules.option('ends', 'terminated')}."
    )


def _refuse_overlong(log: Log, ends: Ends, rules: EndRules, env_limit: int) -> None:
    """Unless the log shows its own timeouts, a long episode may be several in a row."""
    if not (ends.truncated.any() or log.of("next_observation") or log.is_episode):
        raise DataError(
            f"In {log.source}, an episode has {ends.lengths.max():,} steps, but the env's time "
            f"limit is {env_limit:,}. Add {rules.option('time_limit', env_limit)} to cut episodes "
            f"there, or give the limit that the log had, or {rules.option('time_limit', 'none')}. "
            f"If episodes have ids, add {rules.role('episode')}."
        )


def _refuse_endless(log: Log, ends: Ends, rules: EndRules, limit: int | None) -> None:
    is_marked = log.ids is not None or log.boundaries is not None or log.is_episode
    shown = ends.terminated | ends.truncated | ends.has_last | (ends.lengths == limit)
    if not (is_marked or shown.any()) and ends.lengths.max() >= FEW:
        unread = f" Not read: {', '.join(log.unused[:40])}." if log.unused else ""
        raise DataError(
            f"In {log.source}, no episode ends in {ends.lengths[0]:,} steps. Name the ends with "
            f"{rules.role('terminated')} or {rules.role('episode')}, or cut at a fixed length with "
            f"{rules.option('time_limit', 'STEPS')}. If it is one unbroken episode, add "
            f"{rules.option('ends', 'truncated')}.{unread}"
        )
