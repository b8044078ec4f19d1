"""Terminal flags that stay true while an episode goes on, as near the goal of D4RL's AntMaze."""

from collections.abc import Sequence

import numpy as np

from rlx.datasets.logs.ends import EndRules
from rlx.datasets.logs.log import Array
from rlx.datasets.logs.steps import Steps
from rlx.errors import DataError


def refuse_lasting_terminals(each: Sequence[Steps], rules: EndRules) -> None:
    log = each[0].log
    terminated = np.concatenate([steps.terminated for steps in each])
    breaks = np.concatenate([steps.breaks for steps in each])
    lengths = np.diff(np.flatnonzero(terminated | breaks), prepend=-1)
    repeats = int(_repeated(terminated, breaks).sum())
    if log.is_episode:
        is_odd = (terminated & ~breaks).any()
    elif terminated.all() and log.ids is None and log.boundaries is None:
        is_odd = False  # a task of one step
    else:  # where episodes do end in their first step, many also end in their second
        is_odd = repeats > 2 * (lengths == 2).sum() + 2
    if is_odd:
        first, none, every = (rules.option("keep_terminals", x) for x in ("first", "none", "all"))
        raise DataError(
            f"In {log.source}, {log.names['terminated',][0]} seems to be true while episodes go "
            f"on: it would make {len(lengths):,} episodes, {(lengths == 1).sum():,} of them a "
            f"single step. Add {first} to end each episode at its first flag and drop the rest of "
            f"it, {none} to keep all steps and ignore the flag, or {every} if each flag is an end."
        )


def after_first_terminal(steps: Steps) -> Array:
    """Whether each step follows a terminal one of its own episode."""
    log, terminated, breaks = steps.log, steps.terminated, steps.breaks
    lengths = np.diff(np.flatnonzero(breaks), prepend=-1)
    is_regular = len(lengths) > 2 and np.ptp(lengths[:-1]) == 0
    if not (log.ids is not None or log.boundaries is not None or log.is_episode or is_regular):
        return _repeated(terminated, breaks)  # only the flag's fall shows the next episode
    earlier = terminated.cumsum() - terminated
    after: Array = earlier > np.repeat(earlier[lengths.cumsum() - lengths], lengths)
    return after


def _repeated(terminated: Array, breaks: Array) -> Array:
    repeated: Array = terminated & np.roll(terminated & ~breaks, 1)
    return repeated
