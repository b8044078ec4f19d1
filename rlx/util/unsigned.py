"""uint16, uint32 and uint64 tensors, for which torch lacks many kernels, above all on CUDA.

Their bits are handled as those of signed integers, so that no value and no dtype changes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

AS_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def signed(value: Tensor) -> Tensor:
    """A view of the same bits in a dtype that has every kernel."""
    return value.view(AS_SIGNED[value.dtype]) if value.dtype in AS_SIGNED else value


def where(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`torch.where`, for two tensors of any one dtype."""
    if chosen.dtype not in AS_SIGNED:
        return torch.where(condition, chosen, other)
    return torch.where(condition, signed(chosen), signed(other)).view(chosen.dtype)


def extremes(values: Tensor) -> tuple[Tensor, Tensor]:
    """`amin` and `amax` over the first two axes, for any dtype."""
    if values.dtype not in AS_SIGNED:
        return values.amin(0).amin(0), values.amax(0).amax(0)  # both at once are far slower
    # With the top bit flipped, the signed numbers are in the order of the unsigned ones.
    top_bit = torch.iinfo(AS_SIGNED[values.dtype]).min
    least, most = extremes(signed(values) ^ top_bit)
    return (least ^ top_bit).view(values.dtype), (most ^ top_bit).view(values.dtype)


class UnsignedIndexing(TorchFunctionMode):
    """Within it, `tensor[index]` reads and writes these dtypes too, in anyone's code.

    It slows every call to torch a little, so only a run that has such tensors enters it.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function in (Tensor.__getitem__, Tensor.__setitem__) and args[0].dtype in AS_SIGNED:
            tensor, index, *written = args
            if not written:
                return signed(tensor)[index].view(tensor.dtype)
            signed(tensor)[index] = signed(torch.as_tensor(written[0], dtype=tensor.dtype))
            return None
        return function(*args, **(kwargs or {}))
