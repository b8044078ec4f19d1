"""What an object holds, and checksums of that."""

import io
import logging
import os
import re
import secrets
import sys
import tempfile
import threading
import time
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import FunctionType, GeneratorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlx.envs.gym_values import layers

# Their envs and wrappers keep nothing between episodes that matters, and heed their seed.
KNOWN_PACKAGES = {
    *("gymnasium", "ale_py", "pettingzoo", "mpe2", "rlx", "numpy", "cv2"),
    *sys.stdlib_module_names,
}
MOST_OBJECTS, MOST_BYTES = 1_000_000, 2**30
NOT_DATA = (type, ModuleType, gym.Space, EnvSpec, logging.Logger, logging.Handler)
NOT_DATA += (io.IOBase, threading.Thread)  # type: ignore[assignment]
SCALARS = (int, float, str, bytes, type(None))
SEARCHED_OBJECTS = 20_000
DAY = 86_400


def is_foreign(value: Any) -> bool:
    """Whether a class, function or object comes from the user's code or a third party's."""
    if isinstance(value, partial):
        return any(map(is_foreign, (value.func, *value.args, *value.keywords.values())))
    owner = value if isinstance(value, type | FunctionType | MethodType) else type(value)
    return str(owner.__module__).partition(".")[0] not in KNOWN_PACKAGES


def foreign_attributes(layer: Any) -> dict[str, Any]:
    """Of one of Gymnasium's wrappers, only the functions or the batch that it was given."""
    attributes = {name: value for name, value in vars(layer).items() if name != "env"}
    if is_foreign(layer):
        return attributes
    given = {n: v for n, v in attributes.items() if callable(v) or isinstance(v, VectorEnv)}
    return {name: value for name, value in given.items() if is_foreign(value)}


def reachable(root: Any, skipped: Iterable[Any] = ()) -> Iterator[Any]:
    """`root` and all that it holds, nearest first, in an order that is the same for equal envs."""
    pending, seen = deque([root]), {id(value): value for value in skipped}
    while pending:
        yield (value := pending.popleft())
        if id(value) not in seen and type(value) not in SCALARS:
            seen[id(value)] = value
            with suppress(Exception):  # looking into an object must never stop a run
                pending.extend(islice(_parts(value), MOST_OBJECTS + 1))


def held_by(values: list[Any], skipped: Iterable[Any] = ()) -> list[Any]:
    """The nearest of the objects that are reachable, since a search must not take long."""
    return list(islice(reachable(values, skipped), SEARCHED_OBJECTS))


def checksums(env: gym.Env[Any, Any], also_saved: bool = False) -> dict[str, int]:
    """For each attribute, as `Class.name`. A layer with a `state_dict` counts if `also_saved`."""
    found: dict[str, int] = {}
    for layer in layers(env):
        if also_saved or not hasattr(layer, "state_dict"):
            for name, value in foreign_attributes(layer).items():
                label = f"{type(layer).__name__}.{name}"
                if isinstance(value, VectorEnv):  # it is restored by its state_dict, or not at all
                    continue
                if (total := checksum_of(value, layers(env), found.get(label, 0))) is None:
                    label, total = f"{label} (too large to compare)", secrets.randbits(32)
                found[label] = total
    return found


def differing_attributes(one: dict[str, int], other: dict[str, int]) -> list[str]:
    """One that is None or empty counts as absent, since it may be made on first use."""
    return sorted({name for name, total in one.items() ^ other.items() if total})


def checksum_of(root: Any, skipped: list[Any], total: int = 0) -> int | None:
    for count, value in enumerate(reachable(root, skipped)):
        if count == MOST_OBJECTS or (type(value) is np.ndarray and value.nbytes > MOST_BYTES):
            return None
        with suppress(Exception):
            total = zlib.crc32(_as_bytes(value), total)
    return total


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, NOT_DATA):
        return ()
    if issubclass(kind, PurePath):
        return [str(value)]
    if issubclass(kind, dict):
        return (part for pair in value.items() for part in pair)
    if issubclass(kind, list | tuple | deque):
        return (item for item in value)
    if issubclass(kind, set | frozenset):  # whose own order differs from process to process
        return [sum(checksum_of(item, [], 0) or 0 for item in value)]
    if issubclass(kind, np.ndarray | np.generic):
        return value.ravel().tolist() if value.dtype.hasobject else ()
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        dense = value.detach().cpu().to_dense()
        return [(dense.float() if dense.dtype == torch.bfloat16 else dense).numpy()]
    if hasattr(kind, "__array__"):  # such as a table
        return [np.asarray(value)]
    return _parts_of_code(value) or _members(value)


def _parts_of_code(value: Any) -> list[Any]:
    """What a function or an iterator carries with it."""
    kind = type(value)
    if kind is FunctionType:
        cells = (cell for cell in value.__closure__ or () if not repr(cell).endswith("empty>"))
        return [*(cell.cell_contents for cell in cells), *(value.__defaults__ or ())]
    if kind is partial:
        return [value.func, value.args, value.keywords]
    if callable(value) and hasattr(kind, "__self__"):
        return [value.__self__]
    if kind is GeneratorType:
        return [value.gi_frame.f_lasti, dict(value.gi_frame.f_locals)]
    if hasattr(kind, "__next__") and kind.__module__ in ("builtins", "itertools"):
        return list(value.__reduce__()[1:])
    return []


def _members(value: Any) -> list[Any]:
    """Its attributes and slots, without running a `__getattr__` or a property of its own."""
    members: list[Any] = []
    with suppress(AttributeError):
        members += object.__getattribute__(value, "__dict__").values()
    for owner in (owner for owner in type(value).__mro__ if "__slots__" in vars(owner)):
        for slot in vars(owner).values():
            with suppress(AttributeError):  # it is not set
                members += [slot.__get__(value)] if type(slot) is MemberDescriptorType else []
    return members


def _as_bytes(value: Any) -> Any:
    if isinstance(value, np.memmap) and value.mode == "r":
        return b""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    if isinstance(value, bytes | bytearray | array):
        return value
    if isinstance(value, str):
        return repr(_without_temporary_names(value)).encode()
    is_date = isinstance(value, float) and abs(value - time.time()) < 30 * DAY  # when it started
    return repr(value).encode() if isinstance(value, int | float) and not is_date else b""


def _without_temporary_names(text: str) -> str:
    """Each instance may have a temporary file of its own, whose name `tempfile` has drawn."""
    if not text.startswith(root := tempfile.gettempdir() + os.sep):
        return text
    first, _, rest = text.removeprefix(root).partition(os.sep)
    return re.sub(r".*[a-z0-9_]{8}.*", "", first) + re.sub(r"\btmp\w{8}", "", rest)
