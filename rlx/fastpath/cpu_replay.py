"""Replaying a compiled step as a bare list of kernel calls, as a CUDA graph does on a GPU."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._inductor.cudagraph_utils import CUDAGraphPolicy

from rlx.batch import TimeStepBatch
from rlx.fastpath.tricks import Tricks
from rlx.ranks import group
from rlx.spec import tree
from rlx.util.arrays import as_number


def _own_product(*arguments: Any, **named: Any) -> Callable[[], Any]:
    from rlx.fastpath.matmul import product_call  # here, so that either trick works alone

    return product_call(*arguments, **named)


# Each takes a kernel's arguments, and gives the call that writes its result to `out`.
PRODUCTS: dict[str, Callable[..., Callable[[], Any]]] = {
    "rlx_product": _own_product,
    **{name: partial(partial, getattr(torch, name)) for name in ("mm", "addmm", "bmm")},
}
DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
# All else that the generated code may name. None of it reads or writes a tensor's values.
HARMLESS = {"clear", "empty_strided_cpu", "reinterpret_tensor", "extern_kernels", "torch", *DTYPES}
AVERAGING = {"ops", "rlx", "average_over_ranks", "default"}  # the name of `learner/averaging.py`'s


class Recording:
    """The kernel calls of generated code, with buffers that are allocated once."""

    def __init__(self, code: FunctionType, inputs: Sequence[Tensor]) -> None:
        """Runs `code` with stand-ins that note its kernels' calls, and do not make them."""
        self._calls: list[Callable[[], Any]] = []
        self._inputs = [tensor.detach() for tensor in inputs]  # own handles, to point elsewhere
        self._views: dict[Tensor, list[tuple[Tensor, Any]]] = defaultdict(list)
        own = code.__globals__
        self._reinterpret = own["reinterpret_tensor"]
        names: dict[str, Any] = own | {
            **{k: self._noting(partial(partial, own[k])) for k in own if k.startswith("cpp_")},
            "extern_kernels": SimpleNamespace(**{k: self._noting(v) for k, v in PRODUCTS.items()}),
            "reinterpret_tensor": self._view,
            "torch": SimpleNamespace(**DTYPES, ops=self._operators()),
        }
        self.outputs: Sequence[Tensor] = FunctionType(code.__code__, names)(self._inputs.copy())
        self.gives_scalars = all(getattr(each, "ndim", None) == 0 for each in self.outputs)

    def point_at(self, inputs: Sequence[Tensor]) -> None:
        for handle, tensor in zip(self._inputs, inputs, strict=True):
            if handle.data_ptr() != tensor.data_ptr():
                self._point(handle, tensor)

    def run(self) -> None:
        for call in self._calls:
            call()

    def _noting(self, bind: Callable[..., Callable[[], Any]]) -> Callable[..., None]:
        return lambda *arguments, **named: self._calls.append(bind(*arguments, **named))

    def _operators(self) -> SimpleNamespace:
        average = SimpleNamespace(default=self._noting(partial(partial, group.average)))
        return SimpleNamespace(rlx=SimpleNamespace(average_over_ranks=average))

    def _view(self, base: Tensor, *layout: Any) -> Tensor:
        view: Tensor = self._reinterpret(base, *layout)
        self._views[base].append((view, layout))
        return view

    def _point(self, handle: Tensor, tensor: Tensor) -> None:
        handle.data = tensor
        for view, layout in self._views.get(handle, ()):
            self._point(view, self._reinterpret(handle, *layout))


class Replay:
    """A recorded step, to take again without its guards."""

    def __init__(self, recording: Recording, scalars: dict[str, Tensor]) -> None:
        self._recording, self._scalars = recording, scalars

    def on_each(
        self,
        spans: Sequence[slice],
        whole: Tensor | TimeStepBatch,
        part: Tensor | TimeStepBatch,
        before_each: Callable[[], object],
    ) -> list[dict[str, float]]:
        """Takes a step for each span of `whole`, by writing it over `part`, the recorded input."""
        sources, targets, rows = _arrays(whole), _arrays(part), []
        for span in spans:
            for path, leaf in targets.items():
                leaf[...] = sources[path][span]
            before_each()
            self._recording.run()
            rows.append({name: as_number(value, name) for name, value in self._scalars.items()})
        return rows


class Recorder(CUDAGraphPolicy):
    """Given to the compiler, it puts a recording in the place of the code that was generated."""

    def __init__(self, tricks: Tricks) -> None:
        self._tricks = tricks
        self._latest: Recording | None = None
        self._repeated_outputs: list[Tensor] = []

    def __deepcopy__(self, _: Any) -> "Recorder":
        return self  # the compiler copies its options

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("rlx's recorder",)  # the compiler's cache key must not hold a run's state

    def wrap_output(self, output_code: Any) -> Any:
        code, recording = output_code.current_callable, None

        def recorded(inputs: list[Tensor]) -> Any:
            nonlocal recording
            self._repeated_outputs = []
            if not self._tricks.allows("cpu_replay"):
                return code(inputs)
            try:  # no kernel runs in this block, so the generated code can still take over
                if recording is None and all(isinstance(each, Tensor) for each in inputs):
                    recording = Recording(code, inputs)
                if recording is not None and recording.gives_scalars:
                    recording.point_at(inputs)
            except Exception as error:
                self._tricks.give_up("cpu_replay", error)
                recording = None
            if recording is None or not recording.gives_scalars:  # copies may differ in strides
                return code(inputs)
            recording.run()
            self._tricks.used.add("cpu_replay")
            outputs = [output.clone() for output in recording.outputs]
            # A loss that changes something in Python fails its guards, and gets new code each time.
            self._repeated_outputs = outputs if recording is self._latest else []
            self._latest = recording
            return outputs

        if is_recordable(code):
            output_code.current_callable = recorded
        return output_code

    def replay_of(self, scalars: dict[str, Tensor]) -> Replay | None:
        """The step that has just given `scalars`, if they are the recording's outputs alone."""
        recording, outputs = self._latest, self._repeated_outputs
        places = {output.data_ptr(): place for place, output in enumerate(outputs)}
        if recording is None or places.keys() != {value.data_ptr() for value in scalars.values()}:
            return None  # torch may do more than to hand the outputs on
        named = {k: recording.outputs[places[value.data_ptr()]] for k, value in scalars.items()}
        return Replay(recording, named)


def _arrays(rows: Tensor | TimeStepBatch) -> tree.Leaves:
    """They share their memory with `rows`."""
    return tree.to_leaves(rows if isinstance(rows, Tensor) else rows.to_tensordict())


def is_recordable(code: Any) -> bool:
    return isinstance(code, FunctionType) and all(
        name in HARMLESS
        or name in PRODUCTS
        or name in AVERAGING
        or name.startswith("cpp_")
        or isinstance(code.__globals__.get(name), Tensor)
        for name in code.__code__.co_names
    )
