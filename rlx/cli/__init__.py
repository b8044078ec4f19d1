"""The command line: arguments in, text out. Each command's module loads only when it is called."""

import errno
import logging
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from rlx.errors import RunError, UserError
from rlx.progress import notice

COMMANDS = {
    "check": "build a run, take a few steps and one update, and show what it needs",
    "resume": "carry a run on in its folder",
    "eval": "score a saved policy",
    "collect": "record a saved policy as a Minari dataset",
    "inspect": "check a dataset and sum it up",
    "list": "show every group's options",
    "info": "show the record of this system",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Gives 0 if done, 2 for wrong input, 1 for a failure, and 128 + N after signal N."""
    arguments = [*(sys.argv[1:] if argv is None else argv)]  # `list` is a command's module here
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "train"
    # Hydra logs the errors that it raises, which would show each twice.
    logging.getLogger("hydra.utils").setLevel(logging.CRITICAL)
    try:
        import_module(f"rlx.cli.{command}").main(arguments)
    except UserError as error:
        notice(f"rlx: {error}")
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + int(getattr(interrupt, "number", signal.SIGINT))
    except Exception as error:
        if isinstance(error, RunError) or getattr(error, "errno", None) == errno.ENOSPC:
            notice(f"rlx: {error}")
        else:
            notice(traceback.format_exc().rstrip())
        return 1
    return 0
