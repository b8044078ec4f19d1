"""Compiling a gradient step into one graph, tuned for the small networks of RL."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor.compile_fx import compile_fx

from rlx.fastpath.cpu_replay import Recorder
from rlx.fastpath.matmul import OwnProducts
from rlx.util.progress import log


def _settings(device: torch.device, recorder: Recorder) -> dict[str, Any]:
    if device.type == "cuda":
        # Without `deterministic`, kernels are chosen by timing, and their sums differ.
        return {"options": {"triton.cudagraphs": True, "deterministic": True}}
    # The guards have checked the sizes already. tanh by way of exp takes a third of the time.
    options = {"size_asserts": False, "alignment_asserts": False, "cpp.use_decompose_tanh": True}
    if device.type != "cpu":
        return {"options": options}
    # torch.compile does not take a policy among its own options.
    own = {"cudagraph_policy": recorder, "post_grad_custom_post_pass": OwnProducts()}
    patches = {**options, **own, "graph_partition": False}
    return {"backend": partial(compile_fx, config_patches=patches)}


class CompiledStep:
    """`step`, which changes the tensors in `state` in place, and gives a dict of tensors."""

    def __init__(self, step: Callable[..., dict[str, Tensor]], state: list[Tensor]) -> None:
        self._replayed, self._recorder = state[0].is_cuda, Recorder()
        if self._replayed:
            for tensor in state:
                torch._dynamo.mark_static_address(tensor)
        # All learners share their code, and must not share its limit on compilations.
        how: Any = {"fullgraph": True, "dynamic": False, "isolate_recompiles": True}
        self._step = torch.compile(step, **_settings(state[0].device, self._recorder), **how)

    def unguarded(self, scalars: dict[str, Tensor]) -> Callable[[], dict[str, float]] | None:
        """The call that has just given `scalars`, to make again, if it is kernels alone."""
        return self._recorder.unguarded(scalars)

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
