"""Compiling a gradient step into one graph, tuned for the small networks of RL."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files

from rlx.progress import log

# Multiply-adds. A smaller product is over before oneDNN has set it up.
ONEDNN_FROM = 1_400_000

aten = torch.ops.aten


def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        left, right.t(), bias, "none", [], ""
    )
    return result


# An operator of its own, since the compiler would transpose both sides for oneDNN's.
_library = torch.library.Library("rlx", "FRAGMENT")
_library.define("product(Tensor left, Tensor right, Tensor? bias) -> Tensor")
_library.impl("product", _product, "CPU")
_library.impl("product", lambda left, right, _: left.new_empty(len(left), right.shape[1]), "Meta")


class LargeProductsToOneDnn(CustomGraphPass):
    """torch's default library leaves AVX-512 unused on AMD processors, and takes twice as long."""

    def __call__(self, graph: fx.Graph) -> None:
        for node in graph.nodes:
            if node.target not in (aten.mm.default, aten.addmm.default) or node.kwargs:
                continue
            *biases, left, right = (argument.meta["val"] for argument in node.args)
            large = left.numel() * right.shape[1] >= ONEDNN_FROM
            plain = all(bias.shape == right.shape[1:] and bias.is_contiguous() for bias in biases)
            dense = right.is_contiguous() or right.t().is_contiguous()
            if large and plain and dense and left.dtype == torch.float32:
                node.target = torch.ops.rlx.product.default
                node.args = (*node.args[-2:], node.args[0] if biases else None)

    def uuid(self) -> bytes:
        return get_hash_for_files((__file__,))


def _onednn_is_faster() -> bool:
    """On Intel's processors the default library is the faster one."""
    cpu = torch.cpu.get_capabilities()
    usable = torch.backends.mkldnn.is_available() and cpu.get("avx512_f", False)
    return usable and "Intel" not in cpu["cpu_name"]


def _options(device: torch.device) -> dict[str, Any]:
    if device.type == "cuda":
        # Without `deterministic`, kernels are chosen by timing, and their sums differ.
        return {"triton.cudagraphs": True, "deterministic": True}
    # The guards have checked the sizes already. tanh by way of exp takes a third of the time.
    options = {"size_asserts": False, "alignment_asserts": False, "cpp.use_decompose_tanh": True}
    if _onednn_is_faster():
        return options | {"post_grad_custom_post_pass": LargeProductsToOneDnn()}
    return options


class CompiledStep:
    """`step`, which changes the tensors in `state` in place, and gives a dict of tensors."""

    def __init__(self, step: Callable[..., dict[str, Tensor]], state: list[Tensor]) -> None:
        self._replayed = state[0].is_cuda
        if self._replayed:
            for tensor in state:
                torch._dynamo.mark_static_address(tensor)
        # All learners share their code, and must not share its limit on compilations.
        how: Any = {"fullgraph": True, "dynamic": False, "isolate_recompiles": True}
        self._step = torch.compile(step, options=_options(state[0].device), **how)

    def __call__(self, *inputs: Any) -> dict[str, Tensor] | None:
        """None if it cannot be compiled. Nothing has changed then, since none of it has run."""
        config, errors = torch._dynamo.config, torch._dynamo.exc
        before, config.trace_autograd_ops = config.trace_autograd_ops, True
        try:
            if not self._replayed:
                return self._step(*inputs)
            torch.compiler.cudagraph_mark_step_begin()
            # The next replay of a CUDA graph writes over these.
            return {name: value.clone() for name, value in self._step(*inputs).items()}
        except (errors.TorchDynamoException, errors.FailOnRecompileLimitHit):
            log.info("The compiler gave up:", exc_info=True)
            return None
        finally:
            config.trace_autograd_ops = before
