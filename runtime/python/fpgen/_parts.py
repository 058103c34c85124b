"""Checks the parts of a quantised array that a user brings, and gives them the runtime's layout."""

import math
import operator
from typing import Any

from fpgen._core._entries import join_entries
from fpgen._core._format import F32, Format, in_words
from fpgen._core._library import Array, Library, Shape
from fpgen._core._operand import PackedBase, PackedOperand, blocks_shape, codes_shape, scales_shape
from fpgen._inputs import backend_of, read


def read_length(length: int) -> int:
    if operator.index(length) < 0:
        raise ValueError(f"a shape cannot hold {length}")
    return operator.index(length)


def _check_library(library: Library, part: Array, argument: str) -> None:
    if not hasattr(part, "dtype") or backend_of(part).library is not library:
        found = type(part).__name__
        raise TypeError(f"`{argument}` must be an array of {library.name}, not {found}")


def is_integer_array(array: object) -> bool:
    return "int" in str(getattr(array, "dtype", ""))


def bytes_of(library: Library, part: Array, format: Format, argument: str) -> Array:
    """An integer dtype is taken as raw bits, but a float dtype must be the format's own."""
    _check_library(library, part, argument)
    own = library.format_of(part.dtype)
    if own and own.kind == "float" and _encoding(own) != _encoding(format):
        name = str(part.dtype).removeprefix("torch.")
        raise ValueError(f"`{argument}` must hold the packed codes of {format.name}, not {name}")
    return library.as_bytes(part)


def _encoding(format: Format) -> dict[str, Any]:
    """Returns the spec without the keys that do not affect what a code means."""
    return format.spec | dict.fromkeys(("name", "rounding", "saturation"))


def reshaped(part: Array, shape: Shape, description: str) -> Array:
    """Accepts a part that is flat, or that differs from `shape` only in axes of length 1."""
    found = [length for length in part.shape if length != 1]
    wanted = [length for length in shape if length != 1]
    if found not in (wanted, [math.prod(shape)]):
        raise ValueError(f"{description} take {shape} bytes, not {tuple(part.shape)}")
    return part.reshape(shape)


def offsets_keyword(format: Format) -> str:
    return "offsets" if format.zero_point is None else "zero_points"


def given_offsets(format: Format, zero_points: Any, offsets: Any) -> Any:
    """Returns the argument that the format has a use for, and refuses the other."""
    for name, given, wanted in (
        ("zero_points", zero_points, format.zero_point),
        ("offsets", offsets, format.offset),
    ):
        if given is not None and wanted is None:
            raise ValueError(f"{format.name} takes no `{name}`")
    return offsets if zero_points is None else zero_points


def is_alike(own: Format, stored: Format) -> bool:
    """Whether codes mean the same in both, although `stored` may pad each to a wider word."""
    if own.kind == "scaled" or own.storage_bits > stored.storage_bits:
        return False
    is_narrower = own.storage_bits < stored.storage_bits
    return _encoding(in_words(own, stored.storage_bits) if is_narrower else own) == _encoding(
        stored
    )


def words_of_codes(library: Library, codes: Array, format: Format, argument: str) -> Array:
    """Puts each integer in the low bits of a word of the format. The last axis counts bytes."""
    bits = format.storage_bits if format.kind == "float" else format.bits
    codes = library.as_int64(codes)
    lowest = -(2 ** (bits - 1)) if format.spec.get("signed") else 0
    is_known = str(codes.device) != "meta"
    if is_known and ((codes < lowest) | (codes >= 2**bits)).any():
        raise ValueError(
            f"`{argument}` must hold codes of {bits} bits, but runs from {int(codes.min())} to "
            f"{int(codes.max())}"
        )
    words = library.as_bytes((codes & (2**bits - 1))[..., None])[..., : format.storage_bits // 8]
    return library.contiguous(words).reshape(codes_shape(format, codes.shape))


def _read_words(
    library: Library, part: Any, format: Format, blocks: Shape, argument: str
) -> PackedOperand:
    """Reads one scale, zero point or offset for each block, in words of any width."""
    is_packed = isinstance(part, PackedBase)
    _check_library(library, part._operand.codes if is_packed else part, argument)
    description = f"the `{argument}` of {blocks} blocks"
    if is_packed or not is_integer_array(part):
        backend, operand = read(part)
        own = operand.format if is_packed else library.formats[operand.dtype]
        if not is_alike(own, format) or (is_packed and operand.transposed):
            raise ValueError(f"`{argument}` must be in {format!r}, and not transposed")
        if own.storage_bits != format.storage_bits:
            operand = backend.select(operand).encode(operand, format)
        part = operand.codes if isinstance(operand, PackedOperand) else operand
    elif math.prod(part.shape) == math.prod(blocks):
        part = words_of_codes(library, part.reshape(part.shape or (1,)), format, argument)
    words = reshaped(library.as_bytes(part), codes_shape(format, blocks), description)
    return PackedOperand(words, format, blocks)


def read_block_scales(
    library: Library, format: Format, shape: Shape, scales: Any, offsets: Any
) -> Array:
    """Without `offsets`, `scales` must hold whole entries, as a file or a layer's state does."""
    if format.scale is None or scales is None:
        if format.scale is not None or scales is not None:
            need = "takes no" if format.scale is None else "needs"
            raise ValueError(f"{format.name} {need} `scales`")
        return None
    if any(
        isinstance(p, PackedBase) and p._operand.tensor_scale is not None for p in (scales, offsets)
    ):
        raise ValueError("packed scales or offsets must not have a tensor scale; decode them first")
    wanted, keyword = scales_shape(format, shape), offsets_keyword(format)
    description = f"the {format.scale.name} scales of {format.name} {shape}"
    if format._offset_format is not None and offsets is not None:
        blocks = blocks_shape(format, shape)
        scales = _read_words(library, scales, format.scale, blocks, "scales")
        offsets = _read_words(library, offsets, format._offset_format, blocks, keyword)
        return join_entries(library, scales, offsets)
    if format._offset_format is not None:
        if isinstance(scales, PackedBase) or getattr(scales, "nbytes", 0) != math.prod(wanted):
            raise ValueError(
                f"{format.name} needs `{keyword}`, unless `scales` holds them too, each after its "
                f"scale, in {wanted} bytes"
            )
        if scales.shape == (*blocks_shape(format, shape), 2):  # as in a file
            scales = scales.reshape(*scales.shape[:-2], 2 * scales.shape[-2])
    elif isinstance(scales, PackedBase):
        if scales._operand.format != format.scale or scales._operand.transposed:
            raise ValueError(f"`scales` must be in {format.scale.name}, and not transposed")
        scales = scales._operand.codes
    return reshaped(bytes_of(library, scales, format.scale, "scales"), wanted, description)


def read_tensor_scale(library: Library, format: Format, shape: Shape, tensor_scale: Array) -> Array:
    if tensor_scale is None:
        if format._has_tensor_scale:
            raise ValueError(f"{format.name} needs a `tensor_scale`")
        return None
    stored = bytes_of(library, tensor_scale, F32, "tensor_scale").reshape(-1)
    counts = (1, shape[0] or 1) if len(shape) == 3 else (1,)
    if tensor_scale.dtype not in (library.float32, library.uint8) or len(stored) / 4 not in counts:
        raise ValueError("`tensor_scale` must be one float32, or one for each matrix of a stack")
    scales = stored.view(library.float32)
    return scales if len(scales) == 1 else scales[:, None]
