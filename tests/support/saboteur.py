"""Imported into a run, it signals the run's own process at the moment that `SABOTAGE` names.

`SABOTAGE` is "SIGKILL step 70" (in mid-episode), "SIGKILL episode 3" (in a dataset's conversion),
or "SIGKILL file 3" (with the third checkpoint file written, but not yet in its place). "record"
is as "file", for the run's other files.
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
    from rlx.datasets.preprocessing import Preprocessing
    from rlx.run.experience.offline import Offline
    from rlx.run.experience.online import Online

    name, kind, moment = os.environ["SABOTAGE"].split()
    blow = getattr(signal, name), int(moment)
    if kind == "step":
        for experience in (Offline, Online):
            _strike_at(experience, "advance", lambda _: True, *blow)
    elif kind == "episode":
        _strike_at(Preprocessing, "rows", lambda _: True, *blow)
    else:
        wanted = kind == "file"

        def counts(path):
            is_aside = any(name in path.name for name in ("progress.json", "homes.json"))
            return ("checkpoints" in path.parts) == wanted and not is_aside

        _strike_at(Path, "replace", counts, *blow)
