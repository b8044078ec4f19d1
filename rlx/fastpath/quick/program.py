"""A tape, ready to run again and again: calls into its C++, and into torch for the rest."""

import ctypes
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from rlx.fastpath.quick import building
from rlx.fastpath.quick.operations import code_for, overwritable
from rlx.fastpath.quick.tape import Operation, Place, Tape, places_in


class Program:
    """`point_at` says which tensors are its inputs, and `run` writes over `outputs`."""

    def __init__(self, tape: Tape) -> None:
        self._blocks = _with_reuse(tape)
        self._inputs: Sequence[Tensor] = ()
        self._views: dict[int, list[tuple[Tensor, Place]]] = defaultdict(list)
        addresses = [block.data_ptr() for block in self._blocks]
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self.outputs: list[Tensor] = self._tensors(tape.outputs)
        self._places = tape.outputs
        uses = Counter(place.block for place in [*tape.inputs, *tape.outputs])
        self._shared = {place.block for place in tape.outputs if uses[place.block] > 1}

        written = [(operation, code_for(operation)) for operation in tape.operations]
        stretches = [list(each) for _, each in groupby(written, lambda pair: pair[1] is None)]
        functions = [
            _function(f"stretch_{n}", code)
            for n, stretch in enumerate(stretches)
            if (code := "".join(code or "" for _, code in stretch))
        ]
        threads = building.takes_threads()
        library = building.built("".join(['#include "loops.h"\n', *functions]), threads)
        product = building.matmul(threads).result().kernel
        self._calls: list[Callable[[], object]] = []
        for n, stretch in enumerate(stretches):
            if stretch[0][1] is None:
                self._calls += [self._in_torch(operation) for operation, _ in stretch]
            else:
                self._calls.append(partial(library[f"stretch_{n}"], self._addresses, product))

    def point_at(self, inputs: Sequence[Tensor]) -> None:
        """They must have the shapes and strides of the tape's, which torch's guards see to."""
        for block, tensor in enumerate(inputs):
            if (address := tensor.data_ptr()) != self._addresses[block]:
                self._addresses[block] = address
                for view, place in self._views.get(block, ()):
                    start = tensor.storage_offset() * tensor.element_size() // view.element_size()
                    _aimed(view, tensor.untyped_storage(), place, int(start))
        self._inputs = inputs  # so that their memory stays theirs

    def run(self) -> None:
        for call in self._calls:
            if call():
                raise IndexError("An index of the compiled step is out of range.")

    def results(self) -> list[Tensor]:
        """Copies of `outputs`. They share memory with inputs and each other as the step's did."""
        copies = {n: self._blocks[n].clone() for n in self._shared if n >= len(self._inputs)}
        results = []
        for output, place in zip(self.outputs, self._places, strict=True):
            if place.block in copies:
                results.append(_aimed(output.new_empty(0), copies[place.block], place, 0))
            else:
                results.append(output.detach() if place.block in self._shared else output.clone())
        return results

    def _in_torch(self, operation: Operation) -> Callable[[], None]:
        arguments = {name: self._tensors(value) for name, value in operation.arguments.items()}
        call, targets = partial(operation.function, **arguments), self._tensors(operation.results)

        def copying() -> None:
            result = call()
            made = result if isinstance(result, tuple | list) else [result]
            for target, value in zip(targets, made, strict=True):
                if target is not None:
                    target.copy_(value)

        return copying

    def _tensors(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._tensors(each) for each in value]
        if not isinstance(value, Place):
            return value
        view = _aimed(torch.empty(0, dtype=value.dtype), self._blocks[value.block], value, 0)
        self._views[value.block].append((view, value))
        return view


def _function(name: str, code: str) -> str:
    """The addresses are read once, or the compiler would fear that each store changes them."""
    used = dict.fromkeys(re.findall(r"block_(\d+)", code))
    addresses = " ".join(f"char* const block_{n} = blocks[{n}];" for n in used)
    head = f'extern "C" Status {name}(char* const* blocks, Product* product)'
    return f"{head} {{\n{addresses}\n{code}return DONE;\n}}\n"


def _aimed(view: Tensor, block: torch.UntypedStorage, place: Place, start: int) -> Tensor:
    return view.set_(block, start + place.offset, place.shape, place.strides)


def _with_reuse(tape: Tape) -> list[torch.UntypedStorage]:
    """A result takes a block that is no longer needed, since that is still in the cache."""
    blocks, last_use = tape.blocks.copy(), dict[int, int]()
    for time, (_, arguments, results) in enumerate(tape.operations):
        last_use |= {place.block: time for place in places_in([*arguments.values(), *results])}
    kept = tape.constants | {place.block for place in [*tape.inputs, *tape.outputs]}
    ending, free = defaultdict(list), defaultdict[int, list[torch.UntypedStorage]](list)
    for block, time in last_use.items():
        if block not in kept:
            ending[time].append(block)
    for time, operation in enumerate(tape.operations):
        for block in sorted({place.block for place in places_in(operation.results)}):
            size = blocks[block].nbytes()
            own = [n for n in overwritable(operation) if n in ending[time]]
            if own and blocks[own[0]].nbytes() == size:
                blocks[block] = blocks[own[0]]
                ending[time].remove(own[0])
            elif free[size]:
                blocks[block] = free[size].pop()
        for block in ending[time]:
            free[blocks[block].nbytes()].append(blocks[block])
    return blocks
