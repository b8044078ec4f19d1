"""State on disk: tensors and plain values only, so that opening a file executes nothing."""

import hashlib
import io
import pickle
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.errors import DataError, UserError
from rlx.store.migrations import is_whole_without_seal
from rlx.util.files import atomic_file, check_format

FORMAT, NEWEST = 1, 2  # a numbered checkpoint has the newest
ARRAY, SCALAR, COUNTER = "__array__", "__scalar__", "__counter__"
SEAL = b"rlx crc32 "


class Damaged(DataError):
    pass


def save(path: Path, state: dict[str, Any]) -> None:
    """The zip archive that torch writes, with a checksum of all of it as the archive's comment."""
    # Through memory, since torch reports a full disk as an error of its own, without the path.
    torch.save(storable({"format": FORMAT, **state}), archive := io.BytesIO())
    archive.seek(-2, io.SEEK_END)
    archive.write(len(_seal(b"")).to_bytes(2, "little"))  # the comment's length
    with atomic_file(path) as file:
        file.write(archive.getbuffer())
        file.write(_seal(archive.getbuffer()))


def verified(path: Path) -> bytes:
    """The file's content, if it is whole."""
    try:
        content = path.read_bytes()
        seal = content[-len(_seal(b"")) :]
        sealed = seal.startswith(SEAL)
        whole = (
            seal == _seal(memoryview(content)[: -len(seal)])
            if sealed
            else is_whole_without_seal(content)
        )
    except Exception:  # zipfile has many ways to fail on a damaged directory
        whole = False
    if not whole:
        raise Damaged(f"{path} is damaged or missing")
    return content


def load(path: Path) -> dict[str, Any]:
    content = io.BytesIO(verified(path))
    try:
        state: dict[str, Any] = restored(torch.load(content, "cpu", weights_only=True))
    except (RuntimeError, pickle.PickleError) as error:
        raise Damaged(f"{path} holds something other than tensors and plain values") from error
    check_format(state if isinstance(state, dict) else {}, NEWEST, path)
    return state


def _seal(archive: bytes | memoryview) -> bytes:
    return SEAL + b"%08x" % zlib.crc32(archive)


def storable(value: Any, place: str = "state") -> Any:
    """The value in the types that `torch.load` accepts without running code."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        tensor = torch.from_numpy(np.require(value, requirements=["C", "W"]))
        return {ARRAY if isinstance(value, np.ndarray) else SCALAR: tensor}
    if isinstance(value, Counter):  # whose `update` adds, where a dict's replaces
        return {COUNTER: storable(dict(value), place)}
    if isinstance(value, dict):
        return {_key(key, place): storable(v, f"{place}[{key!r}]") for key, v in value.items()}
    if isinstance(value, list | tuple):
        items = [storable(item, place) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise UserError(
        f"{place} is a {type(value).__name__}, which a checkpoint cannot hold. A state_dict may "
        "have tensors, arrays, numbers, strings, lists, tuples and dicts."
    )


def fingerprint(state: Any) -> str:
    """SHA-256 over every name, shape, dtype and value."""
    digest = hashlib.sha256()

    def feed(value: Any) -> None:
        if isinstance(value, torch.Tensor):
            digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
            digest.update(value.reshape(-1).contiguous().view(torch.uint8).numpy().data)
        elif isinstance(value, dict | list | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                digest.update(repr(key).encode())
                feed(item)
        else:
            digest.update(repr(value).encode())

    feed(storable(state))
    return digest.hexdigest()


def _key(key: Any, place: str) -> Any:
    if isinstance(key, tuple):
        return tuple(_key(part, place) for part in key)
    return storable(key.item() if isinstance(key, np.generic) else key, f"A key of {place}")


def restored(value: Any) -> Any:
    """The inverse of `storable`."""
    if isinstance(value, dict):
        if value.keys() == {ARRAY}:
            return value[ARRAY].numpy()
        if value.keys() == {COUNTER}:
            return Counter(restored(value[COUNTER]))
        if value.keys() == {SCALAR}:
            return value[SCALAR].numpy()[()]
        return {key: restored(item) for key, item in value.items()}
    return type(value)(map(restored, value)) if isinstance(value, list | tuple) else value
