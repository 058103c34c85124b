"""PyTorch as a `Library`, and the backend that runs a call on tensors without any dispatch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from fpgen import _native
from fpgen._core import _format
from fpgen._core._backend import Backend
from fpgen._core._library import Array, Dtype, Library, Shape, format_of_dtype
from fpgen._core._operand import Operand, PackedBase
from fpgen._tensors._private import empty_strided_cpu

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

# PyTorch's integer dtypes below 8 bits are placeholders, which none of its own operators takes.
_PLACEHOLDERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in range(1, 8)}


def _safely_after_fork(operator: Callable[[Array], Array], array: Array) -> Array:
    if torch.compiler.is_compiling() or not array.is_cpu or not _native.is_forked():
        return operator(array)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # in a forked child, PyTorch would wait for the parent's threads
    try:
        return operator(array)
    finally:
        torch.set_num_threads(threads)


class Torch(Library):
    name = "PyTorch"
    uint8 = torch.uint8
    float32 = torch.float32

    def __init__(self) -> None:
        self.formats = {}
        for dtype in {each for each in vars(torch).values() if isinstance(each, torch.dtype)}:
            name = str(dtype).removeprefix("torch.")
            if name not in _PLACEHOLDERS and (format := format_of_dtype(name, dtype.itemsize)):
                self.formats[dtype] = format

    def read(self, x: Any) -> Operand:
        if type(x) not in PLAIN_TYPES and hasattr(x, "matrices"):  # a packed layer's `weight`
            x = x.packed()
            if isinstance(x, PackedBase):
                return x._operand
        if x.dtype not in self.formats:
            raise TypeError(
                f"fpgen has no format for {x.dtype}; convert the tensor to a float type"
            )
        if x.layout is not torch.strided or x.is_nested:
            raise TypeError("fpgen takes dense tensors, and this one is sparse or nested")
        return x

    def read_offsets(self, offsets: Any) -> Array:
        if not isinstance(offsets, torch.Tensor) or offsets.dtype != torch.int32:
            found = offsets.dtype if isinstance(offsets, torch.Tensor) else type(offsets).__name__
            raise TypeError(f"`offsets` must be a tensor of torch.int32, not {found}")
        return offsets

    def clear_rest(self, result: Array, offsets: Array) -> None:
        rest = result[int(offsets[-1]) :] if offsets.is_cpu else result
        _safely_after_fork(torch.Tensor.zero_, rest)

    def result_dtype(self, dtype: Any) -> Dtype:
        if not isinstance(dtype, torch.dtype) or dtype not in self.formats:
            raise TypeError(f"a tensor's result needs a torch.dtype that has a format, not {dtype}")
        return dtype

    def allocator(self, device: torch.device, shape: Shape, dtype: Dtype) -> Callable[[], Array]:
        if device.type == "cpu":
            strides = [math.prod(n or 1 for n in shape[axis + 1 :]) for axis in range(len(shape))]
            return partial(empty_strided_cpu, tuple(shape), tuple(strides), dtype)
        # PyTorch parses lengths that are separate arguments in half the time of a tuple.
        return partial(torch.empty, *(shape or [()]), dtype=dtype, device=device)

    def contiguous(self, array: Array) -> Array:
        return _safely_after_fork(torch.Tensor.contiguous, array)

    def concatenate(self, arrays: list[Array]) -> Array:
        return _safely_after_fork(lambda _: torch.cat(arrays, dim=-1), arrays[0])

    def as_int64(self, array: Array) -> Array:
        return array.to(torch.int64)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        return array.expand(shape)

    def as_bytes(self, array: Array) -> Array:
        array = torch.atleast_1d(array.detach())
        if array.dtype == torch.uint8:
            return array
        if array.stride(-1) != 1:
            array = array.clone(memory_format=torch.contiguous_format)
        return array.view(torch.uint8)

    def random_offset(self, device: torch.device) -> Array:
        # The offset is drawn on the device, so that each replay of a CUDA graph gets a new one.
        return torch.randint(2**62, (1,), device=device)

    def workspace(self, size: int, gpu: int) -> Array:
        return torch.empty(size, dtype=torch.uint8, device=gpu)


TORCH = Torch()
DIRECT = Backend(TORCH)

# torch.compile looks a format's name up once, when it traces the call.
torch.compiler.assume_constant_result(_format.load)
