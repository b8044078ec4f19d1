"""An operation as C++: a loop over its elements, a lookup, a sum, or a call of `matmul.cpp`."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from rlx.fastpath.quick.loops import TYPES, added_up, assigned, in_any_order, in_turn, pointer
from rlx.fastpath.quick.tape import Operation, Place, places_in

MOST_TERMS = 4096  # in a product, as in `matmul.py`
MOST_CHOICES = 16  # in a softmax. With more, torch's vector instructions pay
WIDE = 16  # columns, which fill a vector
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
    **{name: f"__builtin_{name}f(self)" for name in ("sin", "cos")},
    "exp": "exp_of(self)",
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
    "huber_loss": "huber(self - target, delta)",
    "huber_loss_backward": "grad_output * at_most(at_least(self - target, -delta), delta)",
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
    """Statements that find the memory at `block_0` and so on. None leaves the work to torch."""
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
    if name in FORMULAS and not (given.get("rounding_mode") or given.get("reduction")):
        return assigned(out, FORMULAS[name], given)
    if name == "pow" and given["exponent"] in POWERS:
        return assigned(out, POWERS[given["exponent"]], given)
    if name == "clamp" and isinstance(given["self"], Place):
        return _clamped(out, given)
    if name in ("cat", "stack"):
        return _joined(out, given["tensors"], given["dim"] % len(out.shape))
    if function == torch.ops.aten.index.Tensor and len(given["indices"]) == 1:
        return _rows(out, given["self"], *given["indices"])
    if name == "gather" and all(place.shape for place in places):
        return _gathered(out, given)
    if name == "scatter_add" and all(place.shape for place in places) and out.dtype != torch.bool:
        return _scattered(out, given)
    if name == "argmax" and given["dim"] is not None and given["self"].dtype == torch.float32:
        return _argmax(out, given["self"], given["dim"])
    if any(place.dtype != torch.float32 for place in places):
        return None
    if name == "sum" and given.get("dim") == [0] and _is_wide_matrix(given["self"]):
        return _column_sums(out, given["self"])
    if name in SUMS and given.get("ord", 2) == 2:
        return _summed(out, given["self"], given.get("dim"), *SUMS[name])
    if function == torch.ops.aten.std.correction and len(given["self"].shape) == 1:
        return _deviation(out, given["self"], given["correction"])
    if name == "_log_softmax":
        return _along(out, given["dim"], "log_softmax", given["self"])
    if name == "_log_softmax_backward_data":
        factors = given["grad_output"], given["output"]
        return _along(out, given["dim"], "log_softmax_backward", *factors)
    if name == "mm":
        return _product(out, given["self"], given["mat2"], None)
    if function._opname == "addmm" and given["alpha"] == given["beta"] == 1:
        return _product(out, given["mat1"], given["mat2"], given["self"])
    return None


def overwritable(operation: Operation) -> list[int]:
    """The blocks in which each element of the result may take the place of an argument's."""
    if operation.function._opname not in FORMULAS or not (out := operation.results[0]):
        return []
    given = places_in(list(operation.arguments.values()))
    unlike = {place.block for place in given if place._replace(block=out.block) != out}
    return [place.block for place in given if place.block not in unlike]


def _for_each(results: list[Place | None], formula: str, given: dict[str, Any]) -> str:
    code = ""
    for n in range(len(given["self"])):
        own = {
            name: value[n] if isinstance(value, list) else value for name, value in given.items()
        }
        code += assigned((results[n] if any(results) else None) or own["self"], formula, own)
    return code


def _clamped(out: Place, given: dict[str, Any]) -> str:
    formula = "self"
    for bound, function in (("min", "at_least"), ("max", "at_most")):
        if given[bound] is not None:
            formula = f"{function}({formula}, {bound})"
    return assigned(out, formula, given)


def _joined(out: Place, parts: list[Place], axis: int) -> str:
    code, offset = "", out.offset
    for part in parts:
        if len(part.shape) < len(out.shape):  # a stack's parts lack the axis
            shape, strides = ((*x[:axis], 1, *x[axis:]) for x in (part.shape, part.strides))
            part = part._replace(shape=shape, strides=strides)
        code += assigned(out._replace(offset=offset, shape=part.shape), "self", {"self": part})
        offset += part.shape[axis] * out.strides[axis]
    return code


def _rows(out: Place, source: Place, index: Place) -> str:
    """`source[index]`."""
    more = len(source.shape) - 1
    index = index._replace(shape=index.shape + (1,) * more, strides=index.strides + (0,) * more)
    row = source._replace(shape=source.shape[1:], strides=source.strides[1:])
    size, stride = source.shape[0], source.strides[0]
    statement = f"const auto at = index + (index < 0) * {size}; REQUIRE_WITHIN(at, {size}); "
    return in_turn(f"{statement} out = (&row)[at * {stride}]", out=out, row=row, index=index)


def _gathered(out: Place, given: dict[str, Any]) -> str:
    source, size, stride = _first_along(given["self"], given["dim"])
    statement = f"REQUIRE_WITHIN(index, {size}); out = (&source)[index * {stride}]"
    return in_turn(statement, index=given["index"], out=out, source=source)


def _scattered(out: Place, given: dict[str, Any]) -> str:
    target, size, stride = _first_along(out, given["dim"])
    statement = f"REQUIRE_WITHIN(index, {size}); (&target)[index * {stride}] += source"
    adding = in_turn(statement, index=given["index"], target=target, source=given["src"])
    return assigned(out, "self", given) + adding


def _argmax(out: Place, values: Place, axis: int) -> str | None:
    if not values.shape:
        return None
    line, size, stride = _first_along(values, axis)
    statement = f"out = argmax({size}, {{&line, {stride}}})"
    return in_turn(statement, out=_with_axes(out, len(line.shape), [axis]), line=line)


def _along(out: Place, axis: int, function: str, *sources: Place) -> str | None:
    """A function of `loops.h`, for each line along `axis`."""
    if not out.shape or out.shape[axis] > MOST_CHOICES:
        return None
    lines = {f"line{n}": _first_along(place, axis) for n, place in enumerate([out, *sources])}
    arguments = ", ".join(f"{{&{name}, {stride}}}" for name, (_, _, stride) in lines.items())
    firsts = {name: first for name, (first, _, _) in lines.items()}
    return in_any_order(f"{function}({out.shape[axis]}, {arguments})", **firsts)


def _deviation(out: Place, values: Place, correction: float | None) -> str | None:
    (size,), (stride,), lost = values.shape, values.strides, 1 if correction is None else correction
    if size <= lost:
        return None
    return f"*({pointer(out)}) = deviation({size}, {{{pointer(values)}, {stride}}}, {lost});\n"


def _first_along(place: Place, axis: int) -> tuple[Place, int, int]:
    """Its first elements along `axis`, and the size and stride of that."""
    shape = list(place.shape)
    size, shape[axis] = shape[axis], 1
    return place._replace(shape=tuple(shape)), size, place.strides[axis]


def _summed(
    out: Place, terms: Place, over: list[int] | None, term: str, ending: str | None
) -> str | None:
    rank, count = len(terms.shape), math.prod(terms.shape) // math.prod(out.shape)
    if count > MOST_SUMMED:
        return None
    out = _with_axes(out, rank, over or range(rank))
    code = assigned(out, "0", {}) + added_up(out, term, terms)
    return code + (assigned(out, ending, {"self": out, "count": count}) if ending else "")


def _is_wide_matrix(place: Place) -> bool:
    return len(place.shape) == 2 and place.shape[0] <= MOST_TERMS and place.shape[1] >= WIDE


def _column_sums(out: Place, terms: Place) -> str:
    """A bias's gradient. As a product with ones, it is shared out among threads."""
    layout = ", ".join(map(str, (0, 1, *terms.shape, 0, 0, *terms.strides)))
    return f"product(&ONE, {pointer(terms)}, nullptr, {pointer(out)}, {layout});\n"


def _with_axes(out: Place, rank: int, reduced: Iterable[int]) -> Place:
    """As `keepdim=True` would have given it."""
    if len(out.shape) == rank:
        return out
    gone, kept = {axis % rank for axis in reduced}, zip(out.shape, out.strides, strict=True)
    axes = [(1, 0) if axis in gone else next(kept) for axis in range(rank)]
    shape, strides = zip(*axes, strict=True)
    return out._replace(shape=shape, strides=strides)


def _product(out: Place, left: Place, right: Place, bias: Place | None) -> str | None:
    (rows, terms), columns = left.shape, right.shape[1]
    has_plain_bias = bias is None or (bias.shape, bias.strides) == ((columns,), (1,))
    if terms > MOST_TERMS or out.strides != (columns, 1) or not has_plain_bias:
        return None
    pointers = map(pointer, (left, right, bias or out, out))
    layout = int(bias is not None), rows, terms, columns, *left.strides, *right.strides
    return f"product({', '.join([*pointers, *map(str, layout)])});\n"
