"""A stand-in for CUDA: real numbers on the CPU, under CUDA's rules, with a count of the waits.

- Tensors of the host and the device do not mix, and the device's do not turn into NumPy arrays.
- uint16, uint32 and uint64 tensors can be viewed, copied and converted, and little else.
- The device has generators of its own, whose state has another size than the CPU's.
- Reading a value, a result whose shape depends on values, and a copy that is not from pinned
  memory all make the host wait.

It knows nothing of CUDA's kernels, streams, graphs or bfloat16, and nothing is compiled for it.
`install` cannot be undone, so tests use it through `stand_in_machine`, in its own process.
"""

import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import rlx.device
from rlx.algorithms import Algorithm

NAME = "standin"
CPU, aten = torch.device("cpu"), torch.ops.aten
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
RLX = str(Path(rlx.__file__).parent)

INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING = {
    *(aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount),
    *(aten._unique2, aten.unique_dim, aten.unique_consecutive, aten.repeat_interleave),
}
WIDE_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
NOT_FOR_WIDE_UNSIGNED = {*INDEXING, aten.index_select, aten.gather, aten.where, aten.masked_fill}
# torch builds every other way to make a tensor on a device from these.
FACTORIES = [
    *(aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    *(aten.eye.default, aten.eye.m, aten.randperm.default, aten.randperm.generator),
]

generators = {}  # by address, since an operation is handed another Python object for the same one


@dataclass
class Traffic:
    """What has passed between host and device. Waits are counted by the line of rlx behind them."""

    waits: Counter = field(default_factory=Counter)
    waits_in_updates: Counter = field(default_factory=Counter)  # within `Algorithm.update`
    bytes_sent: int = 0


traffic = Traffic()


def wait():
    stack = list(traceback.walk_stack(sys._getframe()))
    places = (f"{frame.f_code.co_filename}:{line}" for frame, line in stack)
    place = next((place for place in places if place.startswith(RLX)), "elsewhere")
    traffic.waits[place] += 1
    updates = (frame for frame, _ in stack if frame.f_code.co_name == "update")
    if any(isinstance(frame.f_locals.get("self"), Algorithm) for frame in updates):
        traffic.waits_in_updates[place] += 1


class DeviceTensor(torch.Tensor):
    """It says that it is on the device, and keeps its numbers in `numbers`, on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = numbers.shape, numbers.stride(), numbers.storage_offset()
        with torch.inference_mode(numbers.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls, *layout, dtype=numbers.dtype, device=NAME + ":0"
            )
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.numbers})"

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        copy = DeviceTensor(self.numbers.clone())
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy.requires_grad_(self.requires_grad)

    # With these two, `Module.to` keeps each parameter the same object, as it does for CUDA.
    def __tensor_flatten__(self):
        return ["numbers"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return DeviceTensor(inner["numbers"])


def on_device(value):
    return isinstance(value, DeviceTensor)


def compute(operation, /, *args, **kwargs):
    """Checks an operation that involves the device, and runs it on the CPU."""
    # Autograd takes these two kinds apart, except under inference_mode.
    if operation in CELLS:
        return CELLS[operation](*args)
    if is_composite(operation):
        return operation._op_dk(COMPOSITE, *args, **kwargs)
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    stays = kwargs.get("device") is None or kwargs["device"].type == NAME
    check(operation, args, kwargs, tensors)

    plain, options = tree_map_only(DeviceTensor, lambda x: x.numbers, (args, kwargs))
    if "device" in options:
        options["device"] = CPU
    if torch.Tag.nondeterministic_seeded in operation.tags:
        with drawing_from(options.pop("generator", None) or Cuda.generator):
            result = operation(*plain, **options)
    else:
        result = operation(*plain, **options)

    if not operation._schema.is_mutable:
        return tree_map_only(torch.Tensor, DeviceTensor, result) if stays else result
    given = {id(x.numbers if on_device(x) else x): x for x in tensors}
    for tensor in filter(on_device, tensors):
        follow_layout(tensor)
    return tree_map_only(torch.Tensor, lambda x: given.get(id(x), x), result)


@cache
def is_composite(operation):
    return operation.has_kernel_for_dispatch_key(COMPOSITE)


def follow_layout(tensor):
    """After an operation such as `squeeze_`, which changes a shape in place."""
    if (tensor.shape, tensor.stride()) != (tensor.numbers.shape, tensor.numbers.stride()):
        tensor.data = DeviceTensor(tensor.numbers)


def check(operation, args, kwargs, tensors):
    kind = operation.overloadpacket
    if kind in NOT_FOR_WIDE_UNSIGNED and (odd := {x.dtype for x in tensors} & WIDE_UNSIGNED):
        raise NotImplementedError(f"{operation} is not implemented on {NAME} for {odd.pop()}")
    if kind is aten.copy_:
        check_copy(*args, **kwargs)
    elif kind is aten._to_copy:
        if kwargs.get("device") == CPU:
            wait()
    elif kind in INDEXING:
        check_indexing(*args[:3])
    else:
        # One number of the host's may be read, as a Python number may, but not written.
        written = tree_leaves(args[:1]) if operation._schema.is_mutable else []
        read = [x for x in tensors if x.ndim]
        if not all(map(on_device, [*written, *read])):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
        if kind in WAITING and kwargs.get("output_size") is None:
            wait()


def check_copy(target, source, non_blocking=False):
    if on_device(target) == on_device(source) or not source.numel():
        return
    if on_device(target):
        traffic.bytes_sent += source.nbytes
    if not (non_blocking and hasattr(source, "pinned")):
        wait()


def check_indexing(tensor, indices, values=None):
    indices = [index for index in indices if index is not None]
    if not on_device(tensor):
        raise RuntimeError("indices should be on the same device as the indexed tensor (cpu)")
    is_number = values is not None and not values.ndim
    if not (values is None or is_number or on_device(values)):
        raise RuntimeError("Expected all tensors to be on the same device, in index_put")
    if is_number and [index.dtype for index in indices] == [torch.bool] and on_device(indices[0]):
        return  # torch makes a masked_fill of it
    if any(index.dtype == torch.bool or not on_device(index) for index in indices):
        wait()


class Generator(torch.Generator):
    """As CUDA's, its state is a seed and an offset, in 16 bytes."""

    def __init__(self):
        generators[self._cdata] = self.manual_seed(0)

    def manual_seed(self, seed):
        self.state = torch.tensor([seed % 2**63, 0])
        return self

    def get_state(self):
        return self.state.clone().view(torch.uint8)

    def set_state(self, state):
        if on_device(state) or len(state) != 16:
            raise RuntimeError("RNG state is wrong size, or not on the CPU")
        self.state = state.clone().view(torch.int64)


class EitherGenerator(type):
    """`torch.Generator`, for the CPU or the device."""

    def __call__(cls, device="cpu"):
        return Generator() if torch.device(device).type == NAME else torch._C.Generator(device)

    def __instancecheck__(cls, value):
        return isinstance(value, torch._C.Generator)


@contextmanager
def drawing_from(generator):
    """The CPU's global generator does the work, and is left as it was."""
    if (generator := generators.get(generator._cdata)) is None:
        raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'")
    before, (seed, offset) = torch.get_rng_state(), generator.state.tolist()
    torch.default_generator.manual_seed(hash((seed, offset)) % 2**32)
    generator.state = torch.tensor([seed, offset + 1])
    try:
        yield
    finally:
        torch.set_rng_state(before)


class Cuda:
    """What torch and rlx ask of `torch.cuda`."""

    generator = Generator()
    free_memory = 2**33

    manual_seed_all = generator.manual_seed
    get_rng_state, set_rng_state = generator.get_state, generator.set_state
    is_available = is_initialized = staticmethod(lambda: True)
    _is_in_bad_fork = staticmethod(lambda: False)
    device_count = staticmethod(lambda: 1)
    current_device = max_memory_allocated = staticmethod(lambda: 0)
    get_device_name = staticmethod(lambda: "a stand-in")
    get_amp_supported_dtype = staticmethod(lambda: [torch.bfloat16])
    mem_get_info = staticmethod(lambda device: (Cuda.free_memory, 2**33))
    synchronize = staticmethod(lambda device=None: wait())


def pinned(tensor):
    copy = tensor.clone()
    copy.pinned = True
    return copy


def copy_from(source, target, non_blocking=False):
    """`torch.tensor(data, device=...)` comes here, past `__torch_dispatch__`."""
    return compute(aten.copy_.default, target, source, non_blocking)


def lstm_cell(from_input, from_hidden, cell, input_bias, hidden_bias):
    gates = (from_hidden + hidden_bias) + (from_input + input_bias)
    write, keep, new, show = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, gates


def gru_cell(from_input, from_hidden, hidden, input_bias, hidden_bias):
    given, held = (from_input + input_bias).chunk(3, 1), (from_hidden + hidden_bias).chunk(3, 1)
    reset, keep = (given[0] + held[0]).sigmoid(), (given[1] + held[1]).sigmoid()
    new = (given[2] + reset * held[2]).tanh()
    return (hidden - new) * keep + new, keep


# Off the CPU, torch's recurrent cells call fused kernels, which the CPU lacks.
CELLS = {aten._thnn_fused_lstm_cell.default: lstm_cell, aten._thnn_fused_gru_cell.default: gru_cell}


@cache  # which also keeps the library alive, and with it the kernels
def install():
    """From now on, this process has the device, and `device=cuda` takes it."""
    _setup_privateuseone_for_python_backend(NAME, Cuda)
    library = torch.library.Library("aten", "IMPL")
    for operation in FACTORIES:
        library.impl(operation, partial(compute, operation), "PrivateUse1")
    library.impl("_copy_from", copy_from, "PrivateUse1")
    for operation, cell in CELLS.items():
        library.impl(operation, cell, "AutogradPrivateUse1")
    torch.Tensor.pin_memory = pinned
    torch.Generator = EitherGenerator("Generator", (), {})
    rlx.device.CUDA = NAME
    return library
