"""Looking into an env that is not Gymnasium's own, for what its seed and actions do not decide."""

import logging
import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

# Their envs and wrappers keep nothing between episodes that matters, and heed their seed.
KNOWN_PACKAGES = {"gymnasium", "ale_py", "rlx", "numpy", "cv2", *sys.stdlib_module_names}
MOST_OBJECTS, MOST_BYTES = 20_000, 2**24


def layers(env: gym.Env[Any, Any]) -> list[Any]:
    """The env's wrappers from the outside in, and the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def is_foreign(value: Any) -> bool:
    """Whether a class, function or object comes from the user's code or a third party's."""
    if isinstance(value, partial):
        return any(map(is_foreign, (value.func, *value.args, *value.keywords.values())))
    owner = value if isinstance(value, type | FunctionType | MethodType) else type(value)
    return str(owner.__module__).partition(".")[0] not in KNOWN_PACKAGES


def foreign_attributes(layer: Any) -> dict[str, Any]:
    """Of one of Gymnasium's wrappers, only the functions that it was given."""
    attributes = {name: value for name, value in vars(layer).items() if name != "env"}
    if is_foreign(layer):
        return attributes
    return {name: v for name, v in attributes.items() if callable(v) and is_foreign(v)}


def reachable(root: Any, enters: Callable[[Any], bool] = lambda _: True) -> Iterator[Any]:
    """`root` and all that it holds, nearest first, in an order that is the same for equal envs."""
    pending, seen, left = deque([root]), {}, MOST_OBJECTS
    while pending:
        yield (value := pending.popleft())
        if id(value) not in seen and enters(value):
            seen[id(value)] = value
            parts = list(_parts(value))[:left]
            pending.extend(parts)
            left -= len(parts)


def checksums(env: gym.Env[Any, Any]) -> dict[str, int]:
    """For each attribute that holds data, as `Class.name`. A layer with a `state_dict` has none."""
    found: dict[str, int] = {}
    for layer in layers(env):
        if not hasattr(layer, "state_dict"):
            for name, value in foreign_attributes(layer).items():
                label = f"{type(layer).__name__}.{name}"
                for part in reachable(value, _holds_data):
                    found[label] = zlib.crc32(_as_bytes(part), found.get(label, 0))
    return found


def differing_attributes(one: dict[str, int], other: dict[str, int]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, gym.Env | type | ModuleType | logging.Logger):
        return ()
    if isinstance(value, dict):
        return (part for pair in value.items() for part in pair)
    if isinstance(value, list | tuple | deque):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, FunctionType):
        cells = (cell for cell in value.__closure__ or () if not repr(cell).endswith("empty>"))
        return [*(cell.cell_contents for cell in cells), *(value.__defaults__ or ())]
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if callable(value) and hasattr(value, "__self__"):
        return (value.__self__,)
    return getattr(value, "__dict__", {}).values()


def _holds_data(value: Any) -> bool:
    containers = dict, list, tuple, deque, set, frozenset, SimpleNamespace
    return isinstance(value, containers) or (is_foreign(value) and not isinstance(value, gym.Space))


def _as_bytes(value: Any) -> bytes:
    if (torch := sys.modules.get("torch")) and torch.is_tensor(value):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
        return bytes(np.ravel(value)[:: 1 + value.nbytes // MOST_BYTES].tobytes())
    # Paths are left out: each instance may have a temporary file of its own.
    is_path = isinstance(value, str) and os.sep in value
    return repr(value).encode() if isinstance(value, int | float | str) and not is_path else b""
