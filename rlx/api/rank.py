"""A rank that `device.processes` starts on this machine. Its job comes through its pipe."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from rlx.ranks.starting import Line
from rlx.reproducibility.imports import import_own, inherit
from rlx.util.lazy import collect_rarely
from rlx.util.processes import leave_with


def main(parent: int, line: Line) -> None:
    # A scheduler signals every process of a job, and rank 0 needs this one for a last checkpoint.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    leave_with(parent, "rlx: Rank 0 has died, so the others end.\n")
    collect_rarely()

    from rlx.api.build import plan_for
    from rlx.config.compose import install
    from rlx.envs import function
    from rlx.ranks.watch import RankLost
    from rlx.run.ranks.follower import follow, watched

    place, config, folder, origin, make_env, cwd, path, *code = pickle.loads(line.receive())
    os.chdir(cwd)
    sys.path[:] = path
    inherit(*code)
    with (
        suppress(RankLost, KeyboardInterrupt),  # rank 0 tells the user of either
        watched(place, config["device"]["timeout"], line) as group,
    ):
        install()
        for module in config["imports"]:
            import_own(module)
        if make := function.unpickled(make_env):
            function.register(config["env"]["id"], make)
        follow(plan_for(config, folder, origin, place), group)


if __name__ == "__main__":
    main(int(sys.argv[1]), Line(Connection(int(sys.argv[2]))))
