"""NumPy as a `Library`. Its arrays may also have ml_dtypes' types, such as bfloat16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fpgen._core._format import F32, Format
from fpgen._core._library import Array, Dtype, Library, Shape, format_of_dtype

EXACT_IN_FLOAT64 = 2**53


class NumPy(Library):
    name = "NumPy"
    uint8 = np.dtype(np.uint8)
    float32 = np.dtype(np.float32)

    def __init__(self) -> None:
        self.formats = {self.float32: F32}
        self.format_of(self.uint8)

    def format_of(self, dtype: Dtype) -> Format | None:
        """Adds each dtype to `formats` when it is first seen, so ml_dtypes need not be imported."""
        format = self.formats.get(dtype) or format_of_dtype(dtype.name, dtype.itemsize)
        if format and dtype.isnative:
            self.formats[dtype] = format
        return format

    def read(self, x: Any) -> Array:
        if type(x) is np.ndarray and x.dtype in self.formats:
            return x
        if isinstance(x, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask; pass its `filled()`")
        array = np.asarray(x)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if self.format_of(array.dtype):
            return self.read(array)
        if array.dtype.kind not in "biu":
            raise TypeError(f"fpgen has no format for the dtype {array.dtype}")
        if max(int(array.max(initial=0)), -int(array.min(initial=0))) > EXACT_IN_FLOAT64:
            raise ValueError("integers beyond 2^53 would be rounded twice; convert them first")
        return self.read(array.astype(np.float64))

    def read_offsets(self, offsets: Any) -> Array:
        array = np.asarray(offsets)
        if array.dtype.kind not in "iu":
            raise TypeError(f"`offsets` must be integers, not {array.dtype}")
        narrow = array.astype(np.int32)
        if (narrow != array).any():
            raise ValueError("`offsets` must fit in int32")
        return narrow

    def clear_rest(self, result: Array, offsets: Array) -> None:
        result[offsets[-1] :] = 0

    def result_dtype(self, dtype: Any) -> Dtype:
        chosen = np.dtype(dtype)
        if not chosen.isnative or not self.format_of(chosen):
            raise TypeError(f"fpgen has no format for the dtype {chosen}")
        return chosen

    def allocator(self, device: Any, shape: Shape, dtype: Dtype) -> Callable[[], Array]:
        return partial(np.empty, shape, dtype)

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def concatenate(self, arrays: list[Array]) -> Array:
        return np.concatenate(arrays, axis=-1)

    def as_int64(self, array: Array) -> Array:
        return np.asarray(array, np.int64)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        return np.broadcast_to(array, shape)

    def as_bytes(self, array: Array) -> Array:
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.ndim == 0 or array.strides[-1] != array.itemsize:
            array = np.ascontiguousarray(array)
        return array.view(np.uint8)

    def random_offset(self, device: Any) -> Array:
        return np.random.randint(2**63, size=1, dtype=np.int64)
