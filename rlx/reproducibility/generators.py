"""Seeding and saving any library's random generator. Env workers use this, so it has no torch."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np


def global_generators() -> list[Any]:
    """Python's, NumPy's, and torch's if this process has imported it."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    own = [random.random.__self__, np.random.rand.__self__]  # type: ignore[attr-defined]
    return own if torch is None else [*own, torch]


def is_generator(value: Any) -> bool:
    kinds: tuple[Any, ...] = (random.Random, np.random.RandomState, np.random.Generator)
    kinds += (getattr(sys.modules.get("torch"), "Generator", ()),)
    return issubclass(type(value), kinds) and not isinstance(value, random.SystemRandom)


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        kind = generator.get_state(legacy=False)["bit_generator"]
        bits = seed if kind == "MT19937" else getattr(np.random, kind)(seed)
        generator.set_state(np.random.RandomState(bits).get_state(legacy=False))
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def swap_states(generators: Sequence[Any], states: Sequence[Any]) -> list[Any]:
    """Gives the states that they had."""
    before = [state_of(generator) for generator in generators]
    for generator, state in zip(generators, states, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        elif isinstance(generator, random.Random):
            generator.setstate(state)
        else:
            generator.set_state(state)
    return before


def same_state(one: Any, other: Any) -> bool:
    """For the states of a global generator."""
    if not isinstance(one, tuple):
        return np.array_equal(one, other)
    if isinstance(one[1], np.ndarray):
        return np.array_equal(one[1], other[1]) and one[2:] == other[2:]
    return bool(one == other)


@contextmanager
def globals_seeded(seed: int) -> Iterator[None]:
    """Afterwards the global generators go on as if the block had never run."""
    generators = global_generators()
    before = [state_of(generator) for generator in generators]
    for generator in generators:
        reseed(generator, seed % 2**32)
    try:
        yield
    finally:
        swap_states(generators, before)


@contextmanager
def seeded_construction(seed: int | None) -> Iterator[None]:
    """Also seeds the NumPy generators that the block makes without a seed, as Gymnasium does."""
    if seed is None:
        yield
        return
    module: Any = np.random.bit_generator
    entropy, module.randbits = module.randbits, random.Random(seed).getrandbits
    try:
        with globals_seeded(seed):
            yield
    finally:
        module.randbits = entropy
