"""The command line: arguments in, text out. Each command's module loads only when it is called."""

import errno
import io
import logging
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from rlx.errors import RunError, UserError
from rlx.reproducibility.imports import freeze
from rlx.util.lazy import collect_rarely
from rlx.util.progress import notice
from rlx.util.secrets import hidden

COMMANDS = {
    "check": "build a run, take a few steps and one update, and show what it needs",
    "status": "show how far each job of a sweep has come",
    "runs": "list runs, the newest first",
    "diff": "show how two runs differ in config, code, versions and score",
    "resume": "carry a run or a sweep on in its folder",
    "eval": "score a saved policy",
    "play": "show a saved policy in a window, or write a video or GIF of it",
    "reproduce": "repeat a run from its record, and compare",
    "report": "compare runs over seeds: tables, figures and a page",
    "collect": "record a saved policy as a Minari dataset",
    "import": "turn your own logs into a Minari dataset",
    "inspect": "check a dataset and sum it up",
    "export": "write a saved policy as ONNX",
    "new": "copy a shipped algorithm, add-on or continual method into your project, to edit it",
    "list": "show every group's options",
    "info": "show the record of this system",
}
PLUMBING = ("hydra", "omegaconf", "importlib")


def main(argv: Sequence[str] | None = None) -> int:
    """Gives 0 if done, 2 for wrong input, 1 for a failure, and 128 + N after signal N."""
    arguments = [*(sys.argv[1:] if argv is None else argv)]  # `list` is a command's module here
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "train"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr
    # Hydra logs the errors that it raises, which would show each twice.
    logging.getLogger("hydra.utils").setLevel(logging.CRITICAL)
    collect_rarely()
    try:
        return int(import_module(f"rlx.cli.{command}").main(arguments) or 0)
    except UserError as error:
        notice(hidden(f"rlx: {error}"))
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + int(getattr(interrupt, "number", signal.SIGINT))
    except Exception as error:
        if isinstance(error, RunError) or getattr(error, "errno", None) in (
            errno.ENOSPC,
            errno.EDQUOT,
        ):
            notice(hidden(f"rlx: {error}"))
        else:
            notice(hidden(_without_plumbing(error)))
        return 1
    finally:
        freeze(None)


def _without_plumbing(error: Exception) -> str:
    """The traceback, which is most often of the user's own code, without Hydra's frames."""
    report = traceback.TracebackException.from_exception(error)
    folders = [Path(sys.modules[name].__path__[0]) for name in PLUMBING if name in sys.modules]
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith("<frozen")
        and not any(Path(frame.filename).is_relative_to(folder) for folder in folders)
    ]
    return "".join(report.format()).rstrip()
