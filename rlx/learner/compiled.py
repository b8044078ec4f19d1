"""Compiling a step into one graph."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rlx.fastpath.backends import Backend, backends
from rlx.fastpath.cuda_graph import CaptureError, CudaGraph
from rlx.fastpath.tricks import Tricks
from rlx.util.progress import log

if TYPE_CHECKING:
    from rlx.fastpath.cpu_replay import Replay

Step = Callable[..., dict[str, Tensor]]
NOTE_THEIR_OWN_USE = {"cpu_replay", "cuda_graph"}


class CompiledStep:
    """`step`, which changes `state` in place, and gives a dict of tensors."""

    def __init__(
        self, step: Step, device: torch.device, state: list[Tensor], tricks: Tricks, quick: bool
    ) -> None:
        self._eager, self._device, self._tricks = step, device, tricks
        self._untried = backends(device.type, state, tricks, quick)
        self._backend: Backend | None = None
        self._compiled: Step = step
        self._graph: CudaGraph | None = None

    def __call__(self, *inputs: Any) -> dict[str, Tensor] | None:
        """None if it cannot be compiled. Nothing has changed then, since none of it has run."""
        failure = None
        if self._backend is not None:
            try:
                return self._run(inputs)
            except CompilerError as error:  # new shapes are compiled anew
                failure = error
        return self._find_backend(inputs, failure)

    def replay_of(self, scalars: dict[str, Tensor]) -> "Replay | None":
        """The call that has just given `scalars`, to make again, if it is kernels alone."""
        recorder = self._backend and self._backend.recorder
        return recorder.replay_of(scalars) if recorder else None

    def _find_backend(
        self, inputs: tuple[Any, ...], failure: "CompilerError | None"
    ) -> dict[str, Tensor] | None:
        """Tries ever fewer tricks. Those that are left out of the first that works are to blame."""
        tried = set(self._backend.tricks if self._backend else ())
        while not (failure and failure.in_tracing) and (backend := next(self._untried, None)):
            if failure is not None:
                log.info("The compiler tries another way:", exc_info=failure)
            tried.update(backend.tricks)
            self._backend, self._graph = backend, None
            if "cuda_graph" in backend.tricks:
                self._graph = CudaGraph(self._eager, self._device, self._tricks)
            try:
                self._compiled = _compile(self._graph.step if self._graph else self._eager, backend)
                scalars = self._run(inputs)
            except CompilerError as error:
                failure = error
                continue
            for trick in sorted(tried.difference(backend.tricks)):
                assert failure is not None
                self._tricks.give_up(trick, failure)
            self._tricks.used.update(set(backend.tricks) - NOTE_THEIR_OWN_USE)
            return scalars
        log.info("The compiler gave up:", exc_info=failure)
        return None

    def _run(self, inputs: tuple[Any, ...]) -> dict[str, Tensor]:
        config, errors = torch._dynamo.config, torch._dynamo.exc
        before, config.trace_autograd_ops = config.trace_autograd_ops, True
        try:
            if self._graph is None:
                return self._compiled(*inputs)
            return self._graph.run(self._compiled, inputs)
        except CaptureError as error:
            raise CompilerError(in_tracing=False) from error
        except (errors.TorchDynamoException, errors.FailOnRecompileLimitHit) as error:
            raise CompilerError(not isinstance(error, errors.BackendCompilerFailed)) from error
        finally:
            config.trace_autograd_ops = before


class CompilerError(Exception):
    """If it came `in_tracing` the loss, no other backend will do better."""

    def __init__(self, in_tracing: bool) -> None:
        self.in_tracing = in_tracing


def _compile(step: Step, backend: Backend) -> Step:
    def own_step(*inputs: Any) -> dict[str, Tensor]:
        return step(*inputs)

    # torch limits the compilations of each code object, and all learners share theirs.
    own_step.__code__ = own_step.__code__.replace()
    try:
        compiled: Step = torch.compile(own_step, fullgraph=True, dynamic=False, **backend.arguments)
    except Exception as error:
        raise CompilerError(in_tracing=False) from error
    return compiled
