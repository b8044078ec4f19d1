"""The `device` group: where tensors live, and how updates run there."""

import ctypes
import os
import platform
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import torch
from annotated_types import Le

from rlx.errors import ConfigError
from rlx.ranges import Count, Positive
from rlx.util.processes import usable_cores
from rlx.util.progress import notice
from rlx.util.unsigned import AS_SIGNED, UnsignedIndexing

# With an empty cache the compiler takes about as long as this many small eager updates.
COMPILE_FROM_UPDATES = 10_000
# `compile=quick` is ready far sooner, and gives a small network most of the gain.
QUICK_FROM_UPDATES, QUICK_UP_TO_UPDATES = 3_000, 100_000
# Weights times batch size. Below these, a second thread or a GPU costs more than it gives.
THREADS_FROM_WORK, GPU_FROM_WORK = 15_000_000, 30_000_000
MOST_THREADS = 8
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
CPU = torch.device("cpu")
CUDA = "cuda"  # torch's name for the device that `device=cuda` takes; tests put a stand-in here


def cuda() -> Any:
    """`torch.cuda`."""
    return torch.get_device_module(CUDA)


def available() -> list[str]:
    """The devices that work on this machine, best first."""
    present = {"cuda": cuda().is_available(), "mps": torch.backends.mps.is_available()}
    return [name for name, works in present.items() if works] + ["cpu"]


def works_in_background(device: torch.device) -> bool:
    """Whether the host can queue work and copies for it, and waits only to read a value."""
    return device.type == CUDA


def memory_left(device: torch.device) -> int:
    """The free bytes of memory that the device has apart from the host's."""
    return int(cuda().mem_get_info(device)[0]) if device.type == CUDA else 0


def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in anew doubles a CNN's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 * 2**20)


def compiler() -> str | None:
    candidates = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++"]
    return next(filter(None, map(shutil.which, candidates)), None)


def has_compiler() -> bool:
    return compiler() is not None


def can_compile_gradients() -> bool:
    """Whether torch has the private names that `learner/compiled.py` uses."""
    try:
        from torch._dynamo import config
        from torch._dynamo.exc import (  # noqa: F401
            BackendCompilerFailed,
            FailOnRecompileLimitHit,
            TorchDynamoException,
        )
    except Exception:
        return False
    return hasattr(config, "trace_autograd_ops")


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """`tensor.to(device)`. To a GPU it goes through pinned memory, so that the host never waits."""
    if not tensor.is_cpu:
        return tensor.to(device)
    if device == CPU:  # first, since acting comes here at every step
        return tensor
    if device.type == CUDA:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def deterministic_kernels() -> Iterator[None]:
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN keeps only 10 of a float32's 23 bits, in convolutions and RNNs."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    # The older switch sets both, and torch raises an error where it disagrees with them.
    cudnn.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32 = "tf32" in before
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


@contextmanager
def indexable(dtypes: Iterable[torch.dtype], device: torch.device) -> Iterator[None]:
    """Within it, tensors of these dtypes can be indexed on `device`, as they can on the CPU."""
    with ExitStack() as stack:
        if device.type != "cpu" and AS_SIGNED.keys() & set(dtypes):
            stack.enter_context(UnsignedIndexing())
        yield


@dataclass(frozen=True)
class Device:
    """An accelerator and its settings. `auto` follows rules, never timings, so that it repeats."""

    name: Literal["auto", "cpu", "cuda", "mps"]
    threads: Annotated[Count, Le(1024)] | Literal["auto"] = "auto"
    compile: bool | Literal["auto", "quick"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    fastpath: bool = True
    processes: Annotated[Count, Le(4096)] = 1
    timeout: Positive = 600

    def __post_init__(self) -> None:
        if self.name not in ("auto", *(present := available())):
            raise ConfigError(
                f"device={self.name} is not available on this machine. "
                f"Use device=auto or one of: {', '.join(present)}."
            )

    @property
    def torch(self) -> torch.device:
        return torch.device(CUDA if self.name == "cuda" else self.name)

    def settled(
        self, *, updates: int, work: int, images: bool, debug: bool, env_in_torch: bool = False
    ) -> Self:
        """With no `auto` left, for `updates` gradient steps of the given `work`."""
        name: Any = self.name
        if name == "auto":
            name = available()[0] if images or env_in_torch or work >= GPU_FROM_WORK else "cpu"
        if (threads := self.threads) == "auto":
            is_large = name == "cpu" and (images or work >= THREADS_FROM_WORK)
            threads = min(usable_cores(), MOST_THREADS) if is_large else 1
        compile = False if debug else self.compile
        if compile == "auto":
            is_small = name == "cpu" and threads == 1 and not images and work < THREADS_FROM_WORK
            is_plain = self.fastpath and self.precision != "bfloat16"
            if is_small and is_plain and QUICK_FROM_UPDATES <= updates < QUICK_UP_TO_UPDATES:
                compile = "quick"
            else:
                compile = name != "mps" and updates >= COMPILE_FROM_UPDATES
        if compile and not has_compiler():
            notice("No C++ compiler was found, so updates run eagerly.")
            compile = False
        if compile and not can_compile_gradients():
            notice("This torch cannot compile a whole update, so updates run eagerly.")
            compile = False
        precision = "float32" if self.precision == "auto" else self.precision
        return replace(self, name=name, threads=threads, compile=compile, precision=precision)

    @property
    def uses_accelerator(self) -> bool:
        """Also true beside `device=cpu`, if an env or a wrapper has put tensors on the GPU."""
        return self.name != "cpu" or (cuda().is_initialized() and cuda().max_memory_allocated() > 0)

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Applies process-wide settings. Afterwards torch has the caller's again."""
        keep_freed_memory()
        with ExitStack() as stack:
            if self.name == "cuda":
                stack.enter_context(deterministic_kernels())
                stack.enter_context(without_tf32())
            stack.enter_context(torch_threads(int(self.threads)))
            yield
