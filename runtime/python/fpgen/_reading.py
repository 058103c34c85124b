"""fpgen.load. The command's reader finds each weight's parts, and this module reads their bytes."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpgen import _native
from fpgen._core._format import WHOLE, Format, from_handle
from fpgen._core._library import Array, Shape
from fpgen._dtypes import DTYPE_NAMES
from fpgen._packed import Packed


class Part(NamedTuple):
    """Where a file holds a weight's elements, its block scales or its tensor scale."""

    name: str
    path: bytes
    offset: int
    size: int

    def read(self) -> NDArray[np.uint8]:
        data = np.fromfile(self.path, np.uint8, self.size, offset=self.offset)
        if data.size != self.size:
            raise OSError(f"cannot read {os.fsdecode(self.path)}: it shrank while it was read")
        return data


class StoredWeight(NamedTuple):
    name: str
    shape: Shape  # before any transposition
    dtype: str | None  # safetensors' type, or None for a quantised weight
    format: "_native.Handle | None"
    is_transposed: bool
    is_stacked: bool  # each matrix of the stack has its own blocks
    divides: bool  # the file holds the reciprocal of the tensor scale
    parts: list[Part]
    source: tuple[object, int] | None  # an open model and an index, if its codes need reordering

    def read_parts(self) -> list[NDArray[np.uint8]]:
        if self.source is None:
            return [part.read() for part in self.parts]
        parts = _native.unpack_weight(*self.source)
        return [np.frombuffer(part, np.uint8) for part in parts if part is not None]


def list_weights(path: str | os.PathLike[str]) -> list[StoredWeight]:
    os.stat(path)  # raises Python's own FileNotFoundError
    return [
        StoredWeight(parts=[Part(**part) for part in fields.pop("parts")], **fields)
        for fields in _native.list_weights(os.fsencode(path))
    ]


def _scales_by_matrix(format: Format, shape: Shape, scales: Array) -> tuple[Format, Array]:
    """Gives each matrix of a stack its own scales, as a `Packed` needs.

    In a file, a block may span the end of one matrix and the start of the next. Repeating its scale
    for each of its rows keeps every value, in a format whose blocks are one row high.
    """
    block_rows, block_columns = format._block
    matrices, rows = math.prod(shape[:-2]), shape[-2]
    if block_rows == WHOLE:
        return format, np.tile(scales, matrices)
    if matrices == 1 or rows % block_rows == 0:
        return format, scales
    scales = scales.reshape(-(-matrices * rows // block_rows), -1).repeat(block_rows, axis=0)
    by_row = Format(**format.spec | {"block": [1, block_columns]})
    return by_row, scales[: matrices * rows].reshape(-1)


def _library_for(device: Any) -> Any:
    if device is None:
        return np
    import torch

    return torch


def _placed(array: NDArray[Any] | None, device: Any) -> Array:
    if device is None or array is None:
        return array
    return _library_for(device).from_numpy(array).to(device)


def _ordinary(weight: StoredWeight, data: NDArray[np.uint8], device: Any) -> Array | None:
    """Returns None if the weight is quantised, or has a type that the library lacks."""
    library = _library_for(device)
    dtype = getattr(library, DTYPE_NAMES.get(weight.dtype or "", ""), None)
    if dtype is None:
        return None
    if data.size == 0:
        return library.empty(weight.shape, dtype=dtype, device=device)
    return _placed(data, device).view(dtype).reshape(weight.shape)


def read_weight(weight: StoredWeight, device: Any) -> Array | Packed[Any]:
    data, *scale_parts = weight.read_parts()
    scales, tensor_scale, *_ = *scale_parts, None, None
    if (array := _ordinary(weight, data, device)) is not None:
        return array.T if weight.is_transposed else array
    assert weight.format is not None
    format = from_handle(weight.format)
    if scales is not None and len(weight.shape) > 2 and not weight.is_stacked and data.size:
        format, scales = _scales_by_matrix(format, weight.shape, scales)
    if tensor_scale is not None and weight.divides:
        tensor_scale = np.reciprocal(tensor_scale.view(np.float32)).view(np.uint8)
    packed = Packed(
        _placed(data, device),
        format,
        weight.shape,
        scales=_placed(scales, device),
        tensor_scale=_placed(tensor_scale, device),
    )
    return packed.mT if weight.is_transposed else packed


def load(path: str | os.PathLike[str], device: Any = None) -> dict[str, Any]:
    """Reads the arrays of a .safetensors file or a model folder. Quantised ones stay packed.

    It returns NumPy arrays, or PyTorch tensors if you give a `device` such as "cpu". A type that
    the library lacks, such as bf16 in NumPy, is also returned as a `Packed`. A weight whose
    groups GPTQ has permuted (`desc_act`) fits no format, and is returned as float32.
    """
    return {weight.name: read_weight(weight, device) for weight in list_weights(path)}
