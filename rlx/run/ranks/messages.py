"""What ranks tell each other: whatever a checkpoint can hold, and as safe to open.

A message is an archive of its tensors, if it has any, and a pickle of the plain values around them.
Most have none, and are quick without the archive.
"""

import io
import pickle
from typing import Any, NoReturn

import torch
from torch import Tensor

from rlx.store.tensor_files import restored, storable


def as_message(value: Any) -> bytes:
    writer, archive = _Writer(plain := io.BytesIO()), io.BytesIO()
    writer.dump(storable(value))
    if writer.tensors:
        torch.save(writer.tensors, archive)
    return pickle.dumps((archive.getvalue(), plain.getvalue()))


def from_message(message: bytes) -> Any:
    archive, plain = _Reader(message, []).load()
    tensors = torch.load(io.BytesIO(archive), "cpu", weights_only=True) if archive else []
    return restored(_Reader(plain, tensors).load())


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: list[Tensor] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, Tensor):
            return None
        self.tensors.append(value)
        return len(self.tensors) - 1


class _Reader(pickle.Unpickler):
    def __init__(self, content: bytes, tensors: list[Tensor]) -> None:
        super().__init__(io.BytesIO(content))
        self._tensors = tensors

    def persistent_load(self, number: int) -> Tensor:
        return self._tensors[number]

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"A rank's message names {module}.{name}.")
