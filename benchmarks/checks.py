"""Prints the share of each row of `make bench` that goes to checks and checksums.

    python benchmarks/checks.py [WORK ...]

It samples the stack by processor time, on one thread. Imports and compiling count for nothing.
"""

import linecache
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from speed.contestants import Bench
from speed.work import WORK

import rlx

# By the start of a function's qualified name.
ON_FILES_AND_ENVS = (
    *("checksum", "verified", "_manifest", "StoredDataset._require_as_written"),
    *("check_policy", "check_memory_of_update", "with_one_layout", "overruled_limits"),
    *("UnsavedState.", "Record.require_in_place"),
)
ON_VALUES = ("Checks.", "conformed", "check_finite", "finite")
NOT_COUNTED = ("torch/_dynamo/convert_frame.py", "<frozen importlib._bootstrap>")


def kind_of(frame) -> str | None:
    # Python runs a handler as it enters a function, after time that the caller has spent.
    if frame.f_lineno == frame.f_code.co_firstlineno:
        frame = frame.f_back or frame
    if "crc32(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0):
        return "files"
    codes = [frame.f_code]
    while frame := frame.f_back:
        codes.append(frame.f_code)
    if any(code.co_filename.endswith(NOT_COUNTED) for code in codes):
        return None
    for kind, names in {"files": ON_FILES_AND_ENVS, "values": ON_VALUES}.items():
        if any(code.co_qualname.startswith(names) for code in codes):
            return kind
    return "rest"


def measured(settings: list[str], folder: Path) -> Counter:
    config, seconds, last = rlx.compose(settings), Counter(), [time.thread_time()]

    def sample(_, frame) -> None:
        kind, now = kind_of(frame), time.thread_time()
        seconds[kind] += now - last[0]
        last[0] = now

    # Or the compiler would take the handler for part of an update.
    signal.signal(signal.SIGPROF, torch.compiler.disable(sample))
    signal.setitimer(signal.ITIMER_PROF, 0.003, 0.003)
    try:
        rlx.build(config, folder).train()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    del seconds[None]
    return seconds


if __name__ == "__main__":
    print("| Work | Checksums and other checks | Each step's values | Seconds |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(Path(home))
        for name in sys.argv[1:] or WORK:
            settings = [*bench.settings(name, "float32"), "device.threads=1", "logger=none"]
            seconds = measured(settings, Path(home, f"run-{name}"))
            shares = [f"{seconds[kind] / seconds.total():.1%}" for kind in ("files", "values")]
            print(
                f"| {WORK[name].title} | {' | '.join(shares)} | {seconds.total():.0f} |", flush=True
            )
