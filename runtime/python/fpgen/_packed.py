"""fpgen.Packed, the public type of a quantised array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from fpgen._core._entries import split_entries
from fpgen._core._format import Format, FormatLike, as_format
from fpgen._core._library import Shape
from fpgen._core._operand import A, PackedBase, PackedOperand, Tensor, codes_shape
from fpgen._inputs import backend_of, read
from fpgen._matmul import matmul
from fpgen._parts import (
    bytes_of,
    given_offsets,
    read_block_scales,
    read_length,
    read_tensor_scale,
    reshaped,
)


class Packed(PackedBase[A]):
    """An array in any format, held as bytes in NumPy arrays or PyTorch tensors.

        Packed(state["weight"], "fp8_block", scales=state["weight_scale_inv"])
        Packed(nibbles, "uint4_group", scales=halves, zero_points=integers)

    `encode` returns one. The constructor wraps parts that are already quantised, without a copy.
    Only `zero_points` or `offsets` are copied, with `scales`, since each lies beside its scale.
    `shape` counts elements. By default, each row has as many elements as fit in its bytes.
    """

    __module__ = "fpgen"
    __slots__ = ()
    __array_ufunc__ = None  # makes NumPy leave `array @ packed` to __rmatmul__

    def __init__(
        self,
        data: A,
        format: FormatLike,
        shape: Sequence[int] | None = None,
        *,
        scales: A | Packed[A] | None = None,
        zero_points: A | Packed[A] | None = None,
        offsets: A | Packed[A] | None = None,
        tensor_scale: A | None = None,
    ) -> None:
        format, library = as_format(format), backend_of(data).library
        offsets = given_offsets(format, zero_points, offsets)
        codes = bytes_of(library, data, format.element or format, "data")
        if shape is None:
            shape = (*codes.shape[:-1], codes.shape[-1] * 8 // format.storage_bits)
        shape = tuple(read_length(length) for length in shape)
        self._operand = PackedOperand(
            reshaped(codes, codes_shape(format, shape), f"the elements of {format.name} {shape}"),
            format,
            shape,
            read_block_scales(library, format, shape, scales, offsets),
            read_tensor_scale(library, format, shape, tensor_scale),
        )

    @property
    def format(self) -> Format:
        return self._operand.format

    @property
    def shape(self) -> Shape:
        return tuple(self._operand.shape)

    @property
    def ndim(self) -> int:
        return len(self._operand.shape)

    @property
    def data(self) -> A:
        """The elements as uint8, with each row starting on a byte. A transpose shares this."""
        data: A = self._operand.codes
        return data

    @property
    def transposed(self) -> bool:
        """Whether the rows of `data` are this array's columns."""
        return self._operand.transposed

    @property
    def scales(self) -> Packed[A] | None:
        """One scale for each block, in `format.scale`, or None if the format is not scaled."""
        return None if self.format.scale is None else self._words(0)

    @property
    def zero_points(self) -> Packed[A] | None:
        """A copy of each block's zero point, in `format.zero_point`, or None."""
        return None if self.format.zero_point is None else self._words(1)

    @property
    def offsets(self) -> Packed[A] | None:
        """A copy of each block's offset, in `format.offset`, or None."""
        return None if self.format.offset is None else self._words(1)

    def _words(self, index: int) -> Packed[A] | None:
        entries = self._operand.scales
        words = split_entries(backend_of(entries).library, self.format, entries)[index]
        return None if words is None else wrap(words.mT if self.transposed else words)

    @property
    def tensor_scale(self) -> A | None:
        """One float32 that multiplies every value, a column of one for each matrix, or None."""
        tensor_scale: A | None = self._operand.tensor_scale
        return tensor_scale

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._operand.parts)

    @property
    def T(self) -> Packed[A]:
        """The transpose, as a view of the same memory."""
        if self.ndim > 2:
            raise ValueError(f"`.T` would reverse {self.ndim} axes; `.mT` swaps the last two")
        return self.mT if self.ndim == 2 else self

    @property
    def mT(self) -> Packed[A]:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"`.mT` needs two axes, and the shape is {self.shape}")
        return wrap(self._operand.mT)

    def to(self: Packed[Tensor], device: Any) -> Packed[Tensor]:
        """Returns the array on another of PyTorch's devices."""
        own = self._operand
        if isinstance(own.codes, np.ndarray):
            raise TypeError("only PyTorch's tensors move between devices, and this is NumPy's")
        parts = own.codes, own.scales, own.tensor_scale
        return wrap(own.with_parts(*(p if p is None else p.to(device=device) for p in parts)))

    def __matmul__(self, other: Any) -> A:
        return cast(A, matmul(self, other))

    def __rmatmul__(self, other: Any) -> A:
        return cast(A, matmul(other, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("decoding a packed array makes a copy")
        backend, source = read(self)
        values = backend.select(source).round(source, None, backend.library.float32)
        return np.asarray(values, dtype)

    def __repr__(self) -> str:
        return f"<fpgen.Packed {self.format.name} {self.shape}, {self.nbytes} bytes>"

    def __getstate__(self) -> dict[str, Any]:
        """Stored pickles hold these keys: the constructor's arguments, and `transposed`."""
        stored = self.mT if self.transposed else self
        return {
            "data": stored.data,
            "format": stored.format,
            "shape": stored.shape,
            "scales": stored._operand.scales,
            "tensor_scale": stored.tensor_scale,
            "transposed": self.transposed,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = Packed(**{key: part for key, part in state.items() if key != "transposed"})
        self._operand = (stored.mT if state["transposed"] else stored)._operand


def wrap(operand: PackedOperand) -> Packed[Any]:
    """Makes a `Packed` without the constructor's checks, from parts that fpgen itself made."""
    packed: Packed[Any] = object.__new__(Packed)
    packed._operand = operand
    return packed
