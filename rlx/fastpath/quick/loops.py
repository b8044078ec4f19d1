"""C++ loops over the elements of tensors, whatever their strides."""

import math
import re
from typing import Any

import torch

from rlx.fastpath.quick.tape import Place

TYPES = {torch.float32: "float", torch.int64: "int64_t", torch.bool: "uint8_t"}
THREADS_FROM = 2**16  # elements


def assigned(out: Place, formula: str, given: dict[str, Any]) -> str:
    """`out = formula` for each element. The names in `formula` are those of `given`."""
    used = {name: given[name] for name in re.findall(r"\w+", formula) if name in given}
    tensors = {name: value for name, value in used.items() if isinstance(value, Place)}
    numbers = [f"const auto {k} = {_literal(x)};" for k, x in used.items() if k not in tensors]
    outer, inner, (target, *elements) = _nest(out, [out, *tensors.values()])
    loads = [f"const auto {name} = {at};" for name, at in zip(tensors, elements, strict=True)]
    value = f"bool({formula})" if out.dtype == torch.bool else formula
    way = "IN_THREADS" if not outer and math.prod(out.shape) >= THREADS_FROM else "EACH_ALONE"
    return f"{outer} {way} {inner} {{ {' '.join([*numbers, *loads])} {target} = {value}; }}\n"


def added_up(out: Place, formula: str, terms: Place) -> str:
    """`out += formula` for each element `self` of `terms`, over which `out` is broadcast."""
    outer, inner, (target, term) = _nest(terms, [out, terms])
    load = f"const float self = {term};"
    if "last" in target:
        return f"{outer} EACH_ALONE {inner} {{ {load} {target} += {formula}; }}\n"
    summing = f"float sum = 0; SUMMING {inner} {{ {load} sum += {formula}; }}"
    return f"{outer} {{ {summing} {target} += sum; }}\n"


def in_turn(statement: str, **tensors: Place) -> str:
    """`statement` for each element of the first tensor. The names are C++ references."""
    return _for_elements("", statement, tensors)


def in_any_order(statement: str, **tensors: Place) -> str:
    """As `in_turn`, for a statement that does not depend on the other elements'."""
    return _for_elements("EACH_ALONE", statement, tensors)


def pointer(place: Place) -> str:
    return f"({TYPES[place.dtype]}*)block_{place.block} + {place.offset}"


def _for_elements(way: str, statement: str, tensors: dict[str, Place]) -> str:
    places = list(tensors.values())
    outer, inner, elements = _nest(places[0], places)
    named = [f"auto& {name} = {at};" for name, at in zip(tensors, elements, strict=True)]
    return f"{outer} {way} {inner} {{ {' '.join(named)} {statement}; }}\n"


def _nest(leader: Place, places: list[Place]) -> tuple[str, str, list[str]]:
    """The heads of the outer loops, that of the innermost, and each place's element within it."""
    axes = _axes(places, leader)
    counters = [*(f"i{n}" for n in range(len(axes) - 1)), "last"]
    loops = list(zip(counters, axes, strict=True))
    *outer, inner = (f"for (int64_t {i} = 0; {i} < {size}; {i}++)" for i, (size, _) in loops)
    elements = []
    for n, place in enumerate(places):
        index = " + ".join(f"{i} * {steps[n]}" for i, (_, steps) in loops if steps[n])
        elements.append(f"({pointer(place)})[{index or 0}]")
    return " ".join(outer), inner, elements


def _axes(places: list[Place], leader: Place) -> list[tuple[int, list[int]]]:
    """The loops that walk `leader` in the order of its memory: sizes, and each place's strides."""
    axes: list[tuple[int, list[int]]] = []
    for axis in sorted(range(-len(leader.shape), 0), key=lambda axis: -leader.strides[axis]):
        if (size := leader.shape[axis]) > 1:
            steps = [
                p.strides[axis] if -axis <= len(p.shape) and p.shape[axis] > 1 else 0
                for p in places
            ]
            if axes and axes[-1][1] == [size * step for step in steps]:  # one loop does for both
                size *= axes.pop()[0]
            axes.append((size, steps))
    return axes or [(1, [0] * len(places))]


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"int64_t({number % 2**64}u)"
    if math.isnan(number):
        return '__builtin_nanf("")'
    return f"float({number!r})".replace("inf", "__builtin_inf()")
