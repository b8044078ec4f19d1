"""Python processes that end with their parent.

A plain subprocess, unlike multiprocessing's, starts from a notebook, from a script without a main
guard and from a joblib worker alike.
"""

import os
import subprocess
import sys
import threading
import time
from functools import cache
from typing import Any


def start_module(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """The module gets this process's id as its first argument, to pass to `leave_with`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid()), *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # so that Ctrl-C reaches the parent alone, which stops it in order
        **options,
    )


@cache
def leave_with(parent: int) -> None:
    """Ends this process when its parent has gone, whatever it is stuck in."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def cause_of_death(status: int) -> str:
    return f"died of signal {-status}" if status < 0 else f"died with exit status {status}"
