"""Arguments for `torch.compile` that add the speed tricks, where this torch has what they need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rlx.fastpath.tricks import Trick, Tricks

if TYPE_CHECKING:
    from rlx.fastpath.cpu_replay import Recorder
    from rlx.fastpath.quick.backend import Quick

Options = dict[str, Any]


@dataclass(frozen=True)
class Backend:
    tricks: tuple[Trick, ...]
    arguments: dict[str, Any]
    recorder: "Recorder | Quick | None" = None


def backends(
    device: str, state: list[Tensor], tricks: Tricks, quick: bool = False
) -> Iterator[Backend]:
    """Ways to compile a step that changes `state`: with every trick first, and with none last."""
    if quick and device == "cpu" and tricks.allows("quick_compile"):
        yield from _quick(tricks)
    # Without `deterministic`, CUDA kernels are chosen by timing, and their sums differ.
    plain: Options = {"deterministic": True} if device == "cuda" else {}
    makers: dict[Trick, Callable[[], Options]] = {}
    if device == "cuda":
        makers = {"cuda_graph": partial(_cuda_graph, state)}
    elif device == "cpu":
        makers = {"matmul": _matmul, "cpu_replay": partial(_cpu_replay, tricks)}

    options: dict[Trick, Options] = {}
    for trick, make in makers.items():
        if tricks.allows(trick):
            try:
                options[trick] = _known(make())
            except Exception as error:
                tricks.give_up(trick, error)
    for count in range(len(options), 0, -1):
        for chosen in combinations(options, count):
            joined = plain | {key: value for t in chosen for key, value in options[t].items()}
            # torch.compile does not take objects, such as a recorder, among its own options.
            how = (
                {"backend": partial(_inductor, joined)} if device == "cpu" else {"options": joined}
            )
            yield Backend(chosen, how, joined.get("cudagraph_policy"))
    yield Backend((), {"options": plain})


def _quick(tricks: Tricks) -> Iterator[Backend]:
    try:
        from rlx.fastpath.quick.backend import Quick
    except Exception as error:
        tricks.give_up("quick_compile", error)
    else:  # it notes its own use and failure
        yield Backend((), {"backend": (quick := Quick(tricks)).compile}, quick)


def _known(options: Options) -> Options:
    from torch._inductor import list_options

    if unknown := options.keys() - set(list_options()):
        raise LookupError(f"Inductor lacks the options {sorted(unknown)}.")
    return options


def _inductor(options: Options, graph: Any, inputs: Any) -> Any:
    from torch._inductor.compile_fx import compile_fx

    return compile_fx(graph, inputs, config_patches=options)


def _cuda_graph(state: list[Tensor]) -> Options:
    for tensor in state:  # so that the graph may change them in place
        torch._dynamo.mark_static_address(tensor)
    # One graph or none, so that a capture which fails has run no part of the step.
    return {"triton.cudagraphs": True, "graph_partition": False}


def _matmul() -> Options:
    from rlx.fastpath.matmul import OwnProducts

    # tanh by way of exp takes a third of the time.
    return {"post_grad_custom_post_pass": OwnProducts(), "cpp.use_decompose_tanh": True}


def _cpu_replay(tricks: Tricks) -> Options:
    from rlx.fastpath.cpu_replay import Recorder

    # The guards have checked the sizes already.
    unchecked = {"size_asserts": False, "alignment_asserts": False}
    return {"cudagraph_policy": Recorder(tricks), "graph_partition": False, **unchecked}
