"""Joins and splits the entries of a matrix of scales, for formats with a zero point or an offset.

    entries  | s0 z0 | s1 z1 | ...       each of s and z is one word, as the runtime holds them
    scales   | s0 | s1 | ...             users see two packed arrays
    offsets  | z0 | z1 | ...

As in the runtime, "offset" here means a zero point too.
"""

from fpgen._core._format import Format
from fpgen._core._library import Array, Library
from fpgen._core._operand import PackedOperand


def split_entries(
    library: Library, format: Format, entries: Array
) -> tuple[PackedOperand, PackedOperand | None]:
    """Returns the scales and any offsets. Without offsets, the scales share the entries' memory."""
    assert format.scale is not None
    *down, size = entries.shape
    shape = (*down, size // format._scale_entry_bytes)
    if format._offset_format is None:
        return PackedOperand(entries, format.scale, shape), None
    words = entries.reshape(*shape, 2, format._scale_entry_bytes // 2)
    # Joining one array always copies it, so that no shape makes a view by chance.
    scales = library.concatenate([words[..., 0, :]]).reshape(*down, size // 2)
    offsets = library.concatenate([words[..., 1, :]]).reshape(*down, size // 2)
    second = PackedOperand(offsets, format._offset_format, shape)
    return PackedOperand(scales, format.scale, shape), second


def join_entries(library: Library, scales: PackedOperand, offsets: PackedOperand | None) -> Array:
    if offsets is None:
        return scales.codes
    word_bytes = scales.format.storage_bits // 8
    words = [part.codes.reshape(*scales.shape, word_bytes) for part in (scales, offsets)]
    *down, across = scales.shape
    return library.concatenate(words).reshape(*down, across * 2 * word_bytes)
