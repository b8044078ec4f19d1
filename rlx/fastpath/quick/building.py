"""Calling the C++ compiler. Nothing is kept on disk, so no other processor ever gets the code."""

import ctypes
import platform
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from rlx.device import compiler

HERE = Path(__file__).parent
# Without -ffast-math, which would lose a NaN.
FLAGS = "-std=c++17 -O2 -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math"
FOR_INTEL_AND_AMD = "-march=native -mprefer-vector-width=512"


def built(source: str) -> ctypes.CDLL:
    native = FOR_INTEL_AND_AMD if platform.machine() == "x86_64" else ""
    with tempfile.TemporaryDirectory(prefix="rlx-") as folder:
        library = Path(folder, "step.so")
        flags = [*FLAGS.split(), *native.split(), "-shared", "-fPIC", f"-I{HERE}", f"-o{library}"]
        # In a session of its own, so that Ctrl-C is the run's to answer.
        done = subprocess.run(
            [str(compiler()), *flags, "-xc++", "-"],
            input=source,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        if done.returncode:
            raise RuntimeError(f"The C++ compiler failed:\n{done.stderr}")
        return ctypes.CDLL(str(library))


@cache
def matmul() -> Future[ctypes.CDLL]:
    """Built on another core, while torch traces the step."""
    source = "#define WITHOUT_TORCH\n" + (HERE.parent / "matmul.cpp").read_text("utf-8")
    pool = ThreadPoolExecutor(1)
    library = pool.submit(built, source)
    pool.shutdown(wait=False)
    return library
