"""A rank that `device.processes` starts on this machine. Its job comes on standard input."""

import pickle
import signal
import sys
from contextlib import suppress

from rlx.reproducibility.imports import import_own, inherit
from rlx.util.lazy import collect_rarely
from rlx.util.processes import leave_with


def main() -> None:
    # A scheduler signals every process of a job, and rank 0 needs this one for a last checkpoint.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    place, config, folder, origin, make_env, *sources = pickle.load(sys.stdin.buffer)
    leave_with(int(sys.argv[1]), "rlx: Rank 0 has died, so the others end.\n" * (place.rank == 1))
    collect_rarely()
    inherit(*sources)

    from rlx.api.build import plan_for
    from rlx.config.compose import install
    from rlx.envs import function
    from rlx.ranks.watch import RankLost
    from rlx.run.ranks.follower import follow, watched

    # Rank 0 tells the user of either.
    with (
        suppress(RankLost, KeyboardInterrupt),
        watched(place, config["device"]["timeout"]) as group,
    ):
        install()
        for module in config["imports"]:
            import_own(module)
        if make := function.unpickled(make_env):
            function.register(config["env"]["id"], make)
        follow(plan_for(config, folder, origin, place), group)


if __name__ == "__main__":
    main()
