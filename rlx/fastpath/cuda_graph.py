"""Calling a step that was compiled into a CUDA graph, and noticing when there is no graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlx.fastpath.tricks import Tricks

Step = Callable[..., dict[str, Tensor]]
# torch warms up in the first call, and captures in the second.
CAPTURED_BY_CALL = 2


class CaptureError(Exception):
    """The graph failed before any of the step had run, so the step can be taken without it."""


class CudaGraph:
    """`step` is what to compile, and `run` calls what came of that."""

    def __init__(self, step: Step, device: torch.device, tricks: Tricks) -> None:
        self._step, self._tricks = step, tricks
        self._calls, self._taken = 0, torch.zeros((), dtype=torch.int64, device=device)
        torch._dynamo.mark_static_address(self._taken)

    def step(self, *inputs: Any) -> dict[str, Tensor]:
        self._taken.add_(1)
        return self._step(*inputs)

    def run(self, compiled: Step, inputs: tuple[Any, ...]) -> dict[str, Tensor]:
        errors, skips = torch._dynamo.exc, _skips()
        torch.compiler.cudagraph_mark_step_begin()
        try:
            scalars = compiled(*inputs)
        except (errors.TorchDynamoException, errors.FailOnRecompileLimitHit):
            raise  # the compiler's, which say more than that the graph failed
        except Exception as error:
            if int(self._taken) > self._calls:
                raise  # to go on would take the step twice
            raise CaptureError from error
        self._calls += 1
        if _skips() > skips:  # the step has run, kernel by kernel
            self._tricks.give_up("cuda_graph", RuntimeError("torch skipped the CUDA graph."))
        elif self._calls == CAPTURED_BY_CALL and self._tricks.allows("cuda_graph"):
            self._tricks.used.add("cuda_graph")
        # The next replay writes over these.
        return {name: value.clone() for name, value in scalars.items()}


def _skips() -> int:
    return int(torch._dynamo.utils.counters["inductor"]["cudagraph_skips"])
