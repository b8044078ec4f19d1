"""The operations of one step, in order, and where each of their tensors lies in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

AVERAGING = "rlx::average_over_ranks"
RESHAPING = {"as_strided_", "resize_", "resize_as_", "set_"}


class NotRepeatable(Exception):
    """The step is no fixed list of operations on the CPU."""


class Place(NamedTuple):
    """A tensor without its values. Views of one tensor are in the same block of memory."""

    block: int
    offset: int  # in elements, as the strides are
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Operation(NamedTuple):
    function: Any  # of `torch.ops.aten`
    arguments: dict[str, Any]  # by name, with a `Place` for each tensor
    results: list[Place | None]  # None for what is no new tensor


class Tape(TorchDispatchMode):
    """Takes the step on copies of `inputs`, so nothing changes. The first blocks are theirs."""

    def __init__(self, step: Callable[..., Sequence[Tensor]], inputs: Sequence[Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if not all(isinstance(each, Tensor) and each.is_cpu for each in inputs):
            raise NotRepeatable("An input is no tensor on the CPU.")
        self.blocks: list[torch.UntypedStorage] = []
        self.constants: set[int] = set()  # blocks that are neither inputs nor results
        self.operations: list[Operation] = []
        copies = [_copy(each) for each in inputs]
        self.inputs = [self._place(each) for each in copies]
        with torch.random.fork_rng([]), torch.set_grad_enabled(torch.is_grad_enabled()), self:
            outputs = step(*copies)
        if not all(isinstance(each, Tensor) and not each.requires_grad for each in outputs):
            raise NotRepeatable("An output is no tensor, or takes a gradient.")
        self.outputs: list[Place] = self._placed(list(outputs))

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        schema, kwargs = function._schema, kwargs or {}
        given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
        arguments = {name: self._placed(value) for name, value in given.items()}
        if schema.name == AVERAGING:  # not taken now, since the other ranks may not be taping
            self.operations.append(Operation(function, arguments, [None]))
            return None
        written = [arguments.get(each.name) for each in schema.arguments if each.is_write]
        self._require_repeatable(function, arguments, places_in(written))
        result, known = function(*args, **kwargs), len(self.blocks)
        made = result if isinstance(result, tuple | list) else [result]
        if not all(isinstance(each, Tensor | None) for each in made):
            raise NotRepeatable(f"{function} reads a tensor's value.")
        places = [None if each is None else self._place(each) for each in made]
        results = [place if place and place.block >= known else None for place in places]
        # A view needs no work, since each place says how to find its elements.
        if any(results) or (written and torch.Tag.inplace_view not in function.tags):
            self.operations.append(Operation(function, arguments, results))
        return result

    def _require_repeatable(
        self, function: Any, arguments: dict[str, Any], written: list[Place]
    ) -> None:
        if function.namespace not in ("aten", "prims") or function._opname in RESHAPING:
            raise NotRepeatable(f"{function} may do more than to compute tensors.")
        if torch.Tag.dynamic_output_shape in function.tags:
            indices = places_in(arguments.get("indices"))
            if not indices or any(each.dtype in (torch.bool, torch.uint8) for each in indices):
                raise NotRepeatable(f"The shape that {function} gives depends on values.")
        if torch.device(arguments.get("device") or "cpu").type != "cpu":
            raise NotRepeatable(f"{function} leaves the CPU.")
        for place in written:
            is_input = place.block < len(self.inputs)
            if place.block in self.constants or (
                is_input and torch.Tag.inplace_view in function.tags
            ):
                raise NotRepeatable(f"{function} changes a constant, or an input's shape.")

    def _placed(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._placed(each) for each in value]
        if not isinstance(value, Tensor):
            return value
        known, place = len(self.blocks), self._place(value)
        if place.block >= known:
            self.constants.add(place.block)
        return place

    def _place(self, tensor: Tensor) -> Place:
        if tensor.layout != torch.strided or tensor.is_complex() or tensor._is_zerotensor():
            raise NotRepeatable("A tensor is no plain array of numbers.")
        if (storage := tensor.untyped_storage()) not in self.blocks:
            self.blocks.append(storage)
        layout = int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride()
        return Place(self.blocks.index(storage), *layout, tensor.dtype)


def places_in(value: Any) -> list[Place]:
    if isinstance(value, Place):
        return [value]
    return [place for each in value for place in places_in(each)] if isinstance(value, list) else []


def _copy(tensor: Tensor) -> Tensor:
    """With the same strides, in a block that begins at its first element."""
    shape, strides = tensor.shape, tensor.stride()
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    block = tensor.detach().as_strided([reach + 1 if tensor.numel() else 0], [1]).clone()
    return block.as_strided(shape, strides).detach().requires_grad_(tensor.requires_grad)
