"""Random streams that depend on the run's seed and their own name, and on nothing else."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rlx.device import cuda


def derive_seed(seed: int, name: str) -> int:
    """A 31-bit seed, which every simulator accepts."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:4]) >> 1


def stream(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, *name.encode()])


class GlobalStreams:
    """Python's, NumPy's and torch's global generators: weight initialisers and users' code."""

    def state_dict(self) -> dict[str, Any]:
        return {
            "python": random.getstate(),
            "numpy": np.random.get_state(),
            "torch": torch.get_rng_state(),
            "cuda": cuda().get_rng_state() if cuda().is_initialized() else None,
            "mps": torch.mps.get_rng_state() if torch.backends.mps.is_available() else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and cuda().is_initialized():
            cuda().set_rng_state(state["cuda"])
        if state.get("mps") is not None and torch.backends.mps.is_available():
            torch.mps.set_rng_state(state["mps"])


@contextmanager
def seeded_globals(seed: int, name: str) -> Iterator[None]:
    """Seeds the global generators for a block, and puts them back as they were afterwards."""
    streams = GlobalStreams()
    before = streams.state_dict()
    derived = derive_seed(seed, name)
    random.seed(derived)
    np.random.seed(derived)
    torch.manual_seed(derived)
    try:
        yield
    finally:
        streams.load_state_dict(before)
