"""An operation as C++: a loop over its elements, a sum, or a call of `matmul.cpp`."""

import math
import re
from typing import Any

import torch

from rlx.fastpath.quick.tape import Operation, Place, places_in

TYPES = {torch.float32: "float", torch.int64: "int64_t", torch.bool: "uint8_t"}
MOST_TERMS = 4096  # in a product, as in `matmul.py`
THREADS_FROM = 2**16  # elements
MOST_SUMMED = 2**17  # torch's sums round better, which tells in long ones

# What an operation gives for one element. The names are those of its arguments in torch.
FORMULAS = {
    **dict.fromkeys(("clone", "_to_copy"), "self"),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros", "zero"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
    "copy": "src",
    "scalar_tensor": "s",
    "full_like": "fill_value",
    "add": "self + alpha * other",
    "sub": "self - alpha * other",
    "rsub": "other - alpha * self",
    "mul": "self * other",
    "div": "float(self) / other",
    "neg": "-self",
    "abs": "self <= 0 ? 0 - self : self",
    "reciprocal": "1.f / self",
    "sqrt": "__builtin_sqrtf(self)",
    "addcmul": "self + value * tensor1 * tensor2",
    "fma": "a * b + c",
    "lerp": "lerp(self, end, weight)",
    "minimum": "self < other || self != self ? self : other",
    "maximum": "self > other || self != self ? self : other",
    "where": "condition ? self : other",
    "masked_fill": "mask ? value : self",
    "eq": "self == other",
    "ne": "self != other",
    "lt": "self < other",
    "le": "self <= other",
    "gt": "self > other",
    "ge": "self >= other",
    "logical_and": "self && other",
    "bitwise_or": "self | other",
    "relu": "self < 0 ? 0 : self",
    "threshold_backward": "self <= threshold ? 0 : grad_output",
    "tanh": "tanh_of(self)",
    "tanh_backward": "grad_output * (1 - output * output)",
}
POWERS = {1: "self", 2: "self * self"}
# These move a target network. They take lists of tensors.
FOR_EACH = {
    "aten._foreach_sub.List": FORMULAS["sub"],
    "aten._foreach_addcmul_.Scalar": FORMULAS["addcmul"],
}
# The term to sum for each element, and what becomes of the sum.
SUMS = {
    "sum": ("self", None),
    "mean": ("self", "self / count"),
    "linalg_vector_norm": ("self * self", "__builtin_sqrtf(self)"),
}


def code_for(operation: Operation) -> str | None:
    """Statements that find each block of memory in `blocks`. None leaves the work to torch."""
    function, results = operation.function, operation.results
    defaults = {each.name: each.default_value for each in function._schema.arguments}
    given, name = defaults | operation.arguments, function._opname.removesuffix("_")
    out: Any = next(filter(None, results), given.get("self"))
    places = places_in([*given.values(), *results])
    if not all(place.dtype in TYPES and math.prod(place.shape) for place in places):
        return None
    if any(each.is_out for each in function._schema.arguments):
        return None
    if str(function) in FOR_EACH:
        return _for_each(results, FOR_EACH[str(function)], given)
    if function.namespace != "aten" and name != "fma":
        return None
    if isinstance(out, Place) and out.dtype == torch.int64 and float in map(type, given.values()):
        return None  # C++ would take the integers through float32
    if name in FORMULAS and given.get("rounding_mode") is None:
        return _assigned(out, FORMULAS[name], given)
    if name == "pow" and given["exponent"] in POWERS:
        return _assigned(out, POWERS[given["exponent"]], given)
    if name == "clamp" and isinstance(given["self"], Place):
        return _clamped(out, given)
    if name in ("cat", "stack"):
        return _joined(out, given["tensors"], given["dim"] % len(out.shape))
    if any(place.dtype != torch.float32 for place in places):
        return None
    if name in SUMS and given.get("ord", 2) == 2:
        return _summed(out, given["self"], given.get("dim"), *SUMS[name])
    if name == "mm":
        return _product(out, given["self"], given["mat2"], None)
    if function._opname == "addmm" and given["alpha"] == given["beta"] == 1:
        return _product(out, given["mat1"], given["mat2"], given["self"])
    return None


def _assigned(out: Place, formula: str, given: dict[str, Any], adds: bool = False) -> str:
    """`out = formula` for each element, with broadcasting. If it `adds`, `out` is broadcast too."""
    used = {name: given[name] for name in re.findall(r"\w+", formula) if name in given}
    tensors = {name: value for name, value in used.items() if isinstance(value, Place)}
    numbers = [f"const auto {k} = {_literal(x)};" for k, x in used.items() if k not in tensors]
    places = [out, *tensors.values()]
    axes = _axes(places, leader=places[1] if adds else out)

    def element(n: int) -> str:
        index = " + ".join(f"i{axis} * {steps[n]}" for axis, (_, steps) in enumerate(axes))
        return f"p{n}[{index}]"

    pointers = [f"auto* const p{n} = {_pointer(place)};" for n, place in enumerate(places)]
    loads = " ".join(f"const auto {name} = {element(n)};" for n, name in enumerate(tensors, 1))
    *outer, inner = (
        f"for (int64_t i{n} = 0; i{n} < {size}; i{n}++)" for n, (size, _) in enumerate(axes)
    )
    if adds and axes[-1][1][0] == 0:  # the innermost loop sums into one element
        total = element(0).replace(f"i{len(outer)} * 0", "0")
        body = f"float sum = 0; SUMMING {inner} {{ {loads} sum += {formula}; }} {total} += sum;"
    else:
        value = f"bool({formula})" if out.dtype == torch.bool else formula
        way = "IN_THREADS" if not outer and axes[0][0] >= THREADS_FROM else "EACH_ALONE"
        body = f"{way} {inner} {{ {loads} {element(0)} {'+=' if adds else '='} {value}; }}"
    return f"{{ {' '.join([*pointers, *numbers, *outer])} {{ {body} }} }}\n"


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


def _for_each(results: list[Place | None], formula: str, given: dict[str, Any]) -> str:
    code = ""
    for n in range(len(given["self"])):
        own = {
            name: value[n] if isinstance(value, list) else value for name, value in given.items()
        }
        code += _assigned((results[n] if any(results) else None) or own["self"], formula, own)
    return code


def _clamped(out: Place, given: dict[str, Any]) -> str:
    formula = "self"
    for bound, function in (("min", "at_least"), ("max", "at_most")):
        if given[bound] is not None:
            formula = f"{function}({formula}, {bound})"
    return _assigned(out, formula, given)


def _joined(out: Place, parts: list[Place], axis: int) -> str:
    code, offset = "", out.offset
    for part in parts:
        if len(part.shape) < len(out.shape):  # a stack's parts lack the axis
            shape, strides = ((*x[:axis], 1, *x[axis:]) for x in (part.shape, part.strides))
            part = part._replace(shape=shape, strides=strides)
        code += _assigned(out._replace(offset=offset, shape=part.shape), "self", {"self": part})
        offset += part.shape[axis] * out.strides[axis]
    return code


def _summed(
    out: Place, terms: Place, over: list[int] | None, term: str, ending: str | None
) -> str | None:
    rank, count = len(terms.shape), math.prod(terms.shape) // math.prod(out.shape)
    if count > MOST_SUMMED or not rank:
        return None
    summed = {axis % rank for axis in over or range(rank)}
    if len(out.shape) < rank:  # the summed axes come back, with one element each
        kept = iter(zip(out.shape, out.strides, strict=True))
        axes = [(1, 0) if axis in summed else next(kept) for axis in range(rank)]
        shape, strides = zip(*axes, strict=True)
        out = out._replace(shape=shape, strides=strides)
    code = _assigned(out, "0", {}) + _assigned(out, term, {"self": terms}, adds=True)
    return code + (_assigned(out, ending, {"self": out, "count": count}) if ending else "")


def _product(out: Place, left: Place, right: Place, bias: Place | None) -> str | None:
    (rows, terms), columns = left.shape, right.shape[1]
    has_plain_bias = bias is None or (bias.shape, bias.strides) == ((columns,), (1,))
    if terms > MOST_TERMS or out.strides != (columns, 1) or not has_plain_bias:
        return None
    pointers = map(_pointer, (left, right, bias or out, out))
    layout = int(bias is not None), rows, terms, columns, *left.strides, *right.strides
    return f"product({', '.join([*pointers, *map(str, layout)])});\n"


def _pointer(place: Place) -> str:
    return f"({TYPES[place.dtype]}*)blocks[{place.block}] + {place.offset}"


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"int64_t({number % 2**64}u)"
    if math.isnan(number):
        return '__builtin_nanf("")'
    return f"float({number!r})".replace("inf", "__builtin_inf()")
