"""What a CUDA graph is to a GPU: a compiled step as a bare list of kernel calls."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._inductor.cudagraph_utils import CUDAGraphPolicy

from rlx.fastpath.matmul import product_call
from rlx.util.gym_values import as_number

# Each takes a kernel's arguments, and gives the call that writes its result to `out`.
PRODUCTS: dict[str, Callable[..., Callable[[], Any]]] = {
    "rlx_product": product_call,
    **{name: partial(partial, getattr(torch, name)) for name in ("mm", "addmm", "bmm")},
}
DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
# All else that the generated code may name. None of it reads or writes a tensor's values.
HARMLESS = {"clear", "empty_strided_cpu", "reinterpret_tensor", "extern_kernels", "torch", *DTYPES}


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

    def _view(self, base: Tensor, *layout: Any) -> Tensor:
        view: Tensor = self._reinterpret(base, *layout)
        self._views[base].append((view, layout))
        return view

    def _point(self, handle: Tensor, tensor: Tensor) -> None:
        handle.data = tensor
        for view, layout in self._views.get(handle, ()):
            self._point(view, self._reinterpret(handle, *layout))


class Recorder(CUDAGraphPolicy):
    """Given to the compiler, it puts a recording in the place of the code that was generated."""

    def __init__(self) -> None:
        self._latest: Recording | None = None
        self._repeated_outputs: list[Tensor] = []

    def wrap_output(self, output_code: Any) -> Any:
        code, recording = output_code.current_callable, None

        def recorded(inputs: list[Tensor]) -> Any:
            nonlocal recording
            if recording is None and all(isinstance(each, Tensor) for each in inputs):
                recording = Recording(code, inputs)
            if recording is None or not recording.gives_scalars:  # copies may differ in strides
                return code(inputs)
            recording.point_at(inputs)
            recording.run()
            outputs = [output.clone() for output in recording.outputs]
            # A loss that changes something in Python fails its guards, and gets new code each time.
            self._repeated_outputs = outputs if recording is self._latest else []
            self._latest = recording
            return outputs

        if is_recordable(code):
            output_code.current_callable = recorded
        return output_code

    def unguarded(self, scalars: dict[str, Tensor]) -> Callable[[], dict[str, float]] | None:
        """The step that has just given `scalars`, on whatever its inputs' memory holds by then."""
        recording, outputs = self._latest, self._repeated_outputs
        places = {output.data_ptr(): place for place, output in enumerate(outputs)}
        if recording is None or places.keys() != {value.data_ptr() for value in scalars.values()}:
            return None  # torch may do more than to hand the outputs on
        named = {k: recording.outputs[places[value.data_ptr()]] for k, value in scalars.items()}

        def step() -> dict[str, float]:
            recording.run()
            return {name: as_number(value, name) for name, value in named.items()}

        return step


def is_recordable(code: Any) -> bool:
    return isinstance(code, FunctionType) and all(
        name in HARMLESS
        or name in PRODUCTS
        or name.startswith("cpp_")
        or isinstance(code.__globals__.get(name), Tensor)
        for name in code.__code__.co_names
    )
