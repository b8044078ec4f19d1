"""Imported into a run, it signals the run's own process at the moment that `SABOTAGE` names.

`SABOTAGE` is "SIGKILL step 70" (in mid-episode), or "SIGKILL file 3" (with the third checkpoint
file written, but not yet in its place).
"""

import itertools
import os
import signal
import sys
from pathlib import Path


def _strike_at(owner, method, counts, number, moment):
    original, calls = getattr(owner, method), itertools.count(1)

    def patched(self, *arguments):
        if counts(self) and next(calls) == moment:
            os.kill(os.getpid(), number)
        return original(self, *arguments)

    setattr(owner, method, patched)


if "SABOTAGE" in os.environ and "torch" in sys.modules:  # an env's worker has no torch
    from rlx.run.experience import Offline, Online

    name, kind, moment = os.environ["SABOTAGE"].split()
    blow = getattr(signal, name), int(moment)
    if kind == "step":
        for experience in (Offline, Online):
            _strike_at(experience, "advance", lambda _: True, *blow)
    else:
        _strike_at(Path, "replace", lambda path: "checkpoints" in path.parts, *blow)
