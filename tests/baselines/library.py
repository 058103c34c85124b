"""As much of libfpgen as the comparisons need, through ctypes."""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Work = Callable[[], object]


class Scales(ctypes.Structure):
    """fpg_scales."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("columns", ctypes.c_int64),
        ("row_stride", ctypes.c_int64),
        ("column_stride", ctypes.c_int64),
        ("batch_stride", ctypes.c_int64),
    )


class Tensor(ctypes.Structure):
    """fpg_tensor."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("data", ctypes.c_void_p),
        ("format", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("transposed", ctypes.c_bool),
        ("batches", ctypes.c_int64),
        ("rows", ctypes.c_int64),
        ("columns", ctypes.c_int64),
        ("row_stride", ctypes.c_int64),
        ("batch_stride", ctypes.c_int64),
        ("scale", ctypes.c_void_p),
        ("scales", Scales),
        ("scale_batch_stride", ctypes.c_int64),
    )


class CastOptions(ctypes.Structure):
    """fpg_cast_options."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("stream", ctypes.c_void_p),
        ("rounding", ctypes.c_int),
        ("saturation", ctypes.c_int),
        ("seed", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
        ("offset_counter", ctypes.c_void_p),
        ("amax", ctypes.c_void_p),
        ("through", ctypes.c_void_p),
        ("through_scale", ctypes.c_void_p),
        ("history", ctypes.c_void_p),
        ("given_scales", ctypes.c_int),
        ("scale_rule", ctypes.c_int),
        ("importance", ctypes.c_void_p),
    )


class GemmArgs(ctypes.Structure):
    """fpg_gemm_args."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        *((name, ctypes.POINTER(Tensor)) for name in ("a", "b", "c", "bias", "d")),
        ("alpha", ctypes.c_void_p),
        ("beta", ctypes.c_void_p),
        ("scalars", ctypes.c_int),
        ("stream", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
        ("seed", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
        ("offset_counter", ctypes.c_void_p),
        ("amax", ctypes.c_void_p),
        ("weights", ctypes.c_void_p),
        ("groups", ctypes.c_int64),
        ("group_offsets", ctypes.c_void_p),
    )


class PlanInfo(ctypes.Structure):
    """fpg_gemm_plan_info."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("workspace_bytes", ctypes.c_size_t),
        ("route", ctypes.c_int),
        ("error_bound", ctypes.c_double),
        ("reason", ctypes.c_char_p),
    )


class Fpgen:
    def __init__(self, folder: Path) -> None:
        self.runtime = ctypes.CDLL(str(folder / "libfpgen.so"))
        self.specs = ctypes.CDLL(str(folder / "libfpgen_spec.so"))
        self.runtime.fpg_f32.restype = ctypes.c_void_p
        self.runtime.fpg_last_error.restype = ctypes.c_char_p
        self.runtime.fpg_row_bytes.restype = ctypes.c_int64
        self.runtime.fpg_row_bytes.argtypes = (ctypes.c_void_p, ctypes.c_int64)
        self.runtime.fpg_dense_scales.restype = Scales
        self.runtime.fpg_dense_scales.argtypes = 2 * [ctypes.c_void_p] + 2 * [ctypes.c_int64]
        self.f32: int = self.runtime.fpg_f32()

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.runtime.fpg_last_error().decode())

    def load(self, name: str) -> int | None:
        handle = ctypes.c_void_p()
        self.check(self.specs.fpg_format_load(name.encode(), ctypes.byref(handle)))
        return handle.value

    def parse(self, spec: str) -> int | None:
        handle = ctypes.c_void_p()
        text = spec.encode()
        size = ctypes.c_size_t(len(text))
        self.check(self.specs.fpg_format_parse(text, size, None, ctypes.byref(handle)))
        return handle.value

    def matrix(self, handle: int | None, rows: int, columns: int) -> Tensor:
        """A dense one in any format, whose `array` holds the bytes of its elements."""
        row_bytes = self.runtime.fpg_row_bytes(handle, columns)
        matrix = self.row(np.zeros(rows * row_bytes, np.uint8), handle, columns)
        matrix.rows, matrix.row_stride = rows, row_bytes
        matrix.scales = self.runtime.fpg_dense_scales(handle, None, rows, columns)
        matrix.scale_words = np.zeros(matrix.scales.batch_stride, np.uint8)
        matrix.scales.data = matrix.scale_words.ctypes.data if matrix.scales.rows else None
        return matrix

    def row(self, array: NDArray[np.generic], handle: int | None, count: int) -> Tensor:
        row = Tensor(size=ctypes.sizeof(Tensor), data=array.ctypes.data, format=handle)
        row.batches, row.rows, row.columns = 1, 1, count
        row.row_stride = row.batch_stride = array.nbytes
        row.array = array  # keeps the memory alive
        return row

    def cast(self, source: Tensor, destination: Tensor, options: CastOptions | None = None) -> Work:
        """Casts once, and returns what does it again."""
        structs = (source, destination, options)
        work = partial(self.runtime.fpg_cast, *(each and ctypes.byref(each) for each in structs))
        self.check(work())
        return work
