"""Running a compiled step again without its guards and allocations, as a CUDA graph would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._inductor.cudagraph_utils import CUDAGraphPolicy

from rlx.algorithms.products import product_call
from rlx.values import as_number

# Each takes a kernel's arguments, and gives the call that writes its result to `out`.
PRODUCTS: dict[str, Callable[..., Callable[[], Any]]] = {
    "rlx_product": product_call,
    **{name: partial(partial, getattr(torch, name)) for name in ("mm", "addmm", "bmm")},
}
DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
# All else that the generated code may name. None of it reads or writes a tensor's values.
HARMLESS = {"clear", "empty_strided_cpu", "reinterpret_tensor", "extern_kernels", "torch", *DTYPES}


@dataclass(frozen=True)
class Recording:
    """Calling it takes a step on whatever its inputs' memory holds by then."""

    calls: list[Callable[[], Any]]
    scalars: dict[str, Tensor]

    def __call__(self) -> dict[str, float]:
        for call in self.calls:
            call()
        return {name: as_number(value, name) for name, value in self.scalars.items()}


class Recorder(CUDAGraphPolicy):
    """Given to the compiler, it sees each call of the code that was generated."""

    def __init__(self) -> None:
        self._code: Any = None
        self._repeated: tuple[list[Tensor], Sequence[Tensor]] | None = None

    def wrap_output(self, output_code: Any) -> Any:
        code = output_code.current_callable

        def watched(inputs: list[Tensor]) -> Any:
            outputs = code(inputs.copy())  # it empties its list
            # A loss that changes something in Python fails its guards, and gets new code each time.
            self._repeated = (inputs, outputs) if code is self._code else None
            self._code = code
            return outputs

        if is_recordable(code):
            output_code.current_callable = watched
        return output_code

    def recording(self, scalars: dict[str, Tensor]) -> Recording | None:
        """Of the step that has just given `scalars`, if its kernels are all there is to it."""
        if self._repeated is None:
            return None
        (inputs, outputs), self._repeated = self._repeated, None
        places = {output.data_ptr(): place for place, output in enumerate(outputs)}
        if places.keys() != {value.data_ptr() for value in scalars.values()}:
            return None  # torch does more with the outputs than to hand them on
        calls, outputs = dry_run(self._code, inputs)
        return Recording(calls, {k: outputs[places[v.data_ptr()]] for k, v in scalars.items()})


def is_recordable(code: Any) -> bool:
    return isinstance(code, FunctionType) and all(
        name in HARMLESS
        or name in PRODUCTS
        or name.startswith("cpp_")
        or isinstance(code.__globals__.get(name), Tensor)
        for name in code.__code__.co_names
    )


def dry_run(code: FunctionType, inputs: list[Tensor]) -> tuple[list[Callable[[], Any]], Any]:
    """Lets `code` allocate its buffers, and notes the calls of its kernels without making them."""
    calls: list[Callable[[], Any]] = []

    def noting(bind: Callable[..., Callable[[], Any]]) -> Callable[..., None]:
        return lambda *arguments, **named: calls.append(bind(*arguments, **named))

    names = code.__globals__
    stand_ins: dict[str, Any] = {
        name: noting(partial(partial, names[name])) for name in names if name.startswith("cpp_")
    }
    stand_ins["extern_kernels"] = SimpleNamespace(**{k: noting(v) for k, v in PRODUCTS.items()})
    return calls, FunctionType(code.__code__, names | stand_ins)(inputs)
