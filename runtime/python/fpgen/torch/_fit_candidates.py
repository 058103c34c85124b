"""The formats that `quantize` tries for a number of bits, and the size of a weight in each.

The kernels multiply by all of them exactly, and up to 8 bits they do so on their fast paths: tables
have at most 32 values, which are integers, and blocks are multiples of 16.
"""

import math
import numbers
import zlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from fpgen._core._format import Format

MAX_TABLE_WIDTH = 5  # wider tables are slow to look up, and gain little over ints
_MAX_FAST_WIDTH = 8  # bf16 tensor cores hold no wider int
_MAX_WIDTH = 16
_BLOCKS = 16, 32, 64, 128

# The first is more precise, and the second spans the blocks of a matrix that has large outliers.
BYTE_SCALES = "e3m4", "e4m3"
_E3M4 = {"exponent_bits": 3, "mantissa_bits": 4, "nan": "all_ones"}  # a binade more than IEEE's


class Extent(NamedTuple):
    """The shape of a weight, as it is stored."""

    rows: int  # of all its matrices
    columns: int
    tensor_scales: int  # one for each part of each matrix


class Candidate(NamedTuple):
    """A format whose table, if it has one, is not fitted yet."""

    width: int
    block: int | str | None  # a length, "row", or None for a 16-bit float with no scale
    scale: str  # or that float

    def bytes_of(self, extent: Extent) -> int:
        elements = extent.rows * -(-extent.columns * self.width // 8)
        if isinstance(self.block, int):
            blocks = extent.rows * -(-extent.columns // self.block)
            return elements + blocks + 4 * extent.tensor_scales
        return elements + (2 * extent.rows if self.block else 0)

    def format(self, tables: Mapping[int, list[int]]) -> Format:
        if self.block is None:
            return Format(self.scale)
        element: dict[str, Any] = {"kind": "int", "bits": self.width}
        name = f"int{self.width}_{self.scale}_{self.block}"
        if self.width <= MAX_TABLE_WIDTH:
            element = {"kind": "table", "values": tables[self.width]}
            # The checksum keeps apart the files of formats that were fitted to different models.
            checksum = zlib.crc32(repr(tables[self.width]).encode())
            name = f"table{self.width}_{self.scale}_{self.block}_{checksum:08x}"
        return Format(
            name=name,
            kind="scaled",
            element=element,
            scale=_E3M4 if self.scale == "e3m4" else self.scale,
            signed_scale=True,
            block=self.block,
            scale_rule="search",
            tensor_scale=self.scale in BYTE_SCALES,
        )


def _of_width(width: int) -> list[Candidate]:
    blocked = [Candidate(width, block, scale) for block in _BLOCKS for scale in BYTE_SCALES]
    return [*blocked, Candidate(width, "row", "bf16")]


def _least_bytes(extents: Sequence[Extent], width: int) -> int:
    return sum(min(each.bytes_of(extent) for each in _of_width(width)) for extent in extents)


def budget_for(extents: Sequence[Extent], bits: float) -> int:
    """Returns the bytes that the weights may take, or refuses a number that no format meets."""
    if not isinstance(bits, numbers.Real) or isinstance(bits, bool):
        raise TypeError(f"`bits` must be a number, such as 4.5, not {bits!r:.80}")
    if not math.isfinite(bits):
        raise ValueError(f"`bits` must be finite, not {bits}")
    count = sum(extent.rows * extent.columns for extent in extents)
    budget, least = math.floor(Fraction(str(bits)) * count / 8), _least_bytes(extents, 1)
    if budget < least:
        least_bits = math.ceil(Fraction(8000 * least, count)) / 1000
        raise ValueError(
            f"`bits` is {bits}, but with their scales these weights take at least {least_bits}"
        )
    return budget


def candidates_for(extents: Sequence[Extent], bits: float, half: str) -> list[Candidate]:
    """`half` names the 16-bit float that is tried at the widest."""
    budget, whole = budget_for(extents, bits), min(int(bits), _MAX_WIDTH)
    # Narrower elements would go to layers that only seem not to matter: the estimate of the loss
    # holds for small errors.
    narrowest = max(whole - 1, 1)
    while _least_bytes(extents, narrowest) > budget:
        narrowest -= 1
    widest = min(whole + 3, _MAX_FAST_WIDTH if bits <= _MAX_FAST_WIDTH else _MAX_WIDTH)
    scaled = [each for width in range(narrowest, widest + 1) for each in _of_width(width)]
    return scaled + ([Candidate(_MAX_WIDTH, None, half)] if widest == _MAX_WIDTH else [])
