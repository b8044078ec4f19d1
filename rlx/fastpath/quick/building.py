"""Calling the C++ compiler. Nothing is kept on disk, so no other processor ever gets the code."""

import ctypes
import platform
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch

from rlx.device import compiler

HERE = Path(__file__).parent
# Without -ffast-math, which would lose a NaN.
FLAGS = "-std=c++17 -O2 -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math"


def takes_threads() -> bool:
    """On Linux the code finds the OpenMP that torch has loaded, and shares its threads."""
    return torch.get_num_threads() > 1 and platform.system() == "Linux"


def built(source: str, threads: bool) -> ctypes.CDLL:
    flags = [*FLAGS.split(), *["-fopenmp"] * threads, "-shared", "-fPIC", f"-I{HERE}"]
    if platform.machine() == "x86_64":
        flags += ["-march=native", "-mprefer-vector-width=512"]
    with tempfile.TemporaryDirectory(prefix="rlx-") as folder:
        library = Path(folder, "step.so")
        # In a session of its own, so that Ctrl-C is the run's to answer.
        done = subprocess.run(
            [str(compiler()), *flags, f"-o{library}", "-xc++", "-"],
            input=source,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        if done.returncode:
            raise RuntimeError(f"The C++ compiler failed:\n{done.stderr}")
        return ctypes.CDLL(str(library))


@cache
def matmul(threads: bool) -> Future[ctypes.CDLL]:
    """Built on another core, while torch traces the step."""
    source = "#define WITHOUT_TORCH\n" + (HERE.parent / "matmul.cpp").read_text("utf-8")
    pool = ThreadPoolExecutor(1)
    library = pool.submit(built, source, threads)
    pool.shutdown(wait=False)
    return library
