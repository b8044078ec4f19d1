"""Sending a compiled step's float32 matrix products to `matmul.cpp`, where that is faster."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor import ir
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.lowering import register_lowering
from torch._inductor.select_algorithm import ExternKernelChoice, realize_inputs

# The most terms in a sum. With more, the columns that the kernel works on overflow the cache.
MOST_TERMS = 4096

aten = torch.ops.aten


def most_work() -> float:
    """The multiply-adds up to which the kernel takes a product from torch's own library."""
    cpu = torch.cpu.get_capabilities()
    if not cpu.get("avx2", False):
        return -1
    # MKL is ahead on large products, but takes slow paths on processors that are not Intel's.
    return 2**24 if "Intel" in cpu["cpu_name"] else math.inf


@cache
def _kernel() -> Callable[..., None]:
    source = Path(__file__).with_name("matmul.cpp").read_text("utf-8")
    types = [*["const float*"] * 3, "float*", *["int64_t"] * 8]
    kernel: Callable[..., None] = CppPythonBindingsCodeCache.load_pybinding(types, source)
    return kernel


def product_call(
    left: Tensor, right: Tensor, bias: Tensor | None = None, *, out: Tensor
) -> Callable[[], None]:
    """`left` and `right` may have any strides. `bias` and `out` must be contiguous."""
    layout = (*left.shape, out.shape[1], *left.stride(), *right.stride())
    added = out if bias is None else bias
    return partial(_kernel(), left, right, added, out, bias is not None, *layout)


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, *, out: Tensor) -> None:
    product_call(left, right, bias, out=out)()


_library = torch.library.Library("rlx", "FRAGMENT")
_library.define("product(Tensor left, Tensor right, Tensor? bias) -> Tensor")
_library.impl("product", lambda left, right, _: left.new_empty(len(left), right.shape[1]), "Meta")
_direct_call = ExternKernelChoice(product, name="rlx_product")


@register_lowering(torch.ops.rlx.product.default, type_promotion_kind=None)
def _lower(left: Any, right: Any, bias: Any) -> Any:
    """The generated code calls `product` itself, since dispatch takes longer than a thin one."""
    _kernel()  # here, where a failure to build it still means an eager update
    inputs = realize_inputs(left, right)
    if bias is not None:
        inputs.append(ir.ExternKernel.require_contiguous(realize_inputs(bias)))
    size = [left.get_size()[0], right.get_size()[1]]
    layout = ir.FixedLayout(left.get_device(), torch.float32, size)
    return _direct_call.bind(inputs, layout).output_node()


class OwnProducts(CustomGraphPass):
    def __call__(self, graph: fx.Graph) -> None:
        for node in graph.nodes:
            if node.target not in (aten.mm.default, aten.addmm.default) or node.kwargs:
                continue
            *biases, left, right = (argument.meta["val"] for argument in node.args)
            plain = all(bias.shape == right.shape[1:] for bias in biases)
            fits = len(right) <= MOST_TERMS and len(left) * right.numel() <= most_work()
            if plain and fits and right.dtype == torch.float32:
                node.target = torch.ops.rlx.product.default
                node.args = (*node.args[-2:], node.args[0] if biases else None)

    def uuid(self) -> bytes:
        return get_hash_for_files((__file__,), extra=str(most_work()))
