"""The operands of casts and GEMMs, as the package passes them around and the native module reads.

An operand is either an ordinary array, whose dtype gives its format, or a `PackedOperand`. Both
kinds have `shape`, `dtype`, `device` and `mT`, so most code need not know which one it holds.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from fpgen._core._format import WHOLE, Format
from fpgen._core._library import Array, Dtype, Library, Shape


@dataclass(slots=True, eq=False)
class PackedOperand:
    """A quantised array. native/operands.c reads these fields by name."""

    codes: Array  # the elements as uint8, with each row starting on a byte
    format: Format
    shape: Shape  # in elements, after any transposition
    scales: Array = None  # as uint8: each block's scale, and then any zero point or offset
    tensor_scale: Array = None  # one float32, or a column with one for each matrix of a stack
    transposed: bool = False  # the rows of `codes` are this array's columns
    is_prepacked: bool = False  # `codes` holds elements and scales in the CPU kernels' layout

    dtype: ClassVar[None] = None

    @property
    def device(self) -> Any:
        return self.codes.device

    @property
    def mT(self) -> "PackedOperand":
        shape = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        scales = self.scales, self.tensor_scale
        return PackedOperand(
            self.codes, self.format, shape, *scales, not self.transposed, self.is_prepacked
        )

    @property
    def parts(self) -> list[Array]:
        """The codes, followed by the block scales and the tensor scale if there are any."""
        return [part for part in (self.codes, self.scales, self.tensor_scale) if part is not None]

    def with_parts(self, codes: Array, scales: Array, tensor_scale: Array) -> "PackedOperand":
        return PackedOperand(
            codes, self.format, self.shape, scales, tensor_scale, self.transposed, self.is_prepacked
        )


Operand: TypeAlias = PackedOperand | Array


class ScaleArrays(NamedTuple):
    """The two scale fields of a `PackedOperand` whose elements have not been rounded yet."""

    scales: Array
    tensor_scale: Array = None


class TensorLike(Protocol):
    """Stands for torch.Tensor, because a user's type checker may not have PyTorch."""

    def data_ptr(self) -> int: ...


A = TypeVar("A")
Tensor = TypeVar("Tensor", bound=TensorLike)


class PackedBase(Generic[A]):
    """The data of a `fpgen.Packed`. `matmul` takes this type, so that `Packed` can call it."""

    __slots__ = ("_operand",)

    _operand: PackedOperand


def codes_shape(format: Format, shape: Shape) -> Shape:
    return (*shape[:-1], ((shape[-1] if shape else 1) * format.storage_bits + 7) // 8)


def _count_blocks(length: int, side: int) -> int:
    return min(length, 1) if side == WHOLE else (length + side - 1) // side


def blocks_shape(format: Format, shape: Shape) -> Shape:
    """Counts the blocks along each axis. For example, mxfp4 cuts (5, 70) into (5, 3)."""
    block_rows, block_columns = format._block
    across = _count_blocks(shape[-1] if shape else 1, block_columns)
    if len(shape) < 2:
        return (across,)
    return (*shape[:-2], _count_blocks(shape[-2], block_rows), across)


def scales_shape(format: Format, shape: Shape) -> Shape:
    """The shape of `PackedOperand.scales`, whose last axis counts bytes."""
    *down, across = blocks_shape(format, shape)
    return (*down, across * format._scale_entry_bytes)


def part_layouts(library: Library, format: Format, shape: Shape) -> list[tuple[Shape, Dtype]]:
    """Returns the shape and dtype of each of a `PackedOperand`'s parts."""
    layouts = [(codes_shape(format, shape), library.uint8)]
    if format.scale is not None:
        layouts.append((scales_shape(format, shape), library.uint8))
    if format._has_tensor_scale:
        layouts.append(((1,), library.float32))
    return layouts


def as_row(vector: Operand) -> Operand:
    """Turns a vector of N elements into a 1 x N matrix."""
    if not isinstance(vector, PackedOperand):
        return vector[None]
    scales = None if vector.scales is None else vector.scales[None]
    shape = (1, *vector.shape)
    return PackedOperand(vector.codes[None], vector.format, shape, scales, vector.tensor_scale)


def broadcast(library: Library, operand: Operand, batches: Shape) -> Operand:
    """Repeats the operand's matrices over these batch axes, without a copy."""

    def repeated(array: Array) -> Array:
        return None if array is None else library.broadcast(array, (*batches, *array.shape[-2:]))

    if not isinstance(operand, PackedOperand):
        return repeated(operand)
    codes, scales = repeated(operand.codes), repeated(operand.scales)
    stack = operand.with_parts(codes, scales, operand.tensor_scale)
    stack.shape = (*batches, *operand.shape[-2:])
    return stack
