"""The keywords that say how to round, which casts and GEMMs share, and how to choose scales."""

from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np

from fpgen._core._format import Format, ScaleRule
from fpgen._core._library import Array, Library
from fpgen._core._operand import Operand

Rounding: TypeAlias = Literal[
    "nearest_even", "nearest_away", "toward_zero", "up", "down", "to_odd", "stochastic"
]
Saturation: TypeAlias = bool | Literal["keep_inf"]


class CastKeywords(TypedDict, total=False):
    rounding: Rounding | None
    saturation: Saturation | None
    seed: int | None


class QuantiseKeywords(CastKeywords, total=False):
    scale_rule: ScaleRule | None
    importance: Any


class CastOptions(NamedTuple):
    """The native module reads these fields by name. A call with default options passes None."""

    rounding: str | None = None  # spelt as in a spec; None means the format's own
    saturation: str | None = None
    seed: int = 0  # the 64 bits as a signed integer, since PyTorch's operators take no other
    offset: Array = None  # one integer, which is added to each element's position in the RNG
    scale_rule: str | None = None  # None means the format's own
    importance: Array = None  # one float32 for each column


def cast_options(
    library: Library,
    source: Operand,
    format: Format,
    rounding: Rounding | None = None,
    saturation: Saturation | None = None,
    seed: int | None = None,
) -> CastOptions | None:
    """Without a seed, stochastic rounding takes its offset from the library's generator."""
    if rounding is None and saturation is None and seed is None and not format._is_stochastic:
        return None
    word = saturation if saturation is None else str(saturation).lower()
    if seed is None:
        is_stochastic = format._is_stochastic if rounding is None else rounding == "stochastic"
        offset = library.random_offset(source.device) if is_stochastic else None
        return CastOptions(rounding, word, 0, offset)
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"`seed` takes an integer, not {seed!r}")
    seed = int(seed)
    if not 0 <= seed < 2**64:
        raise ValueError(f"`seed` must be from 0 to 2^64 - 1, not {seed}")
    return CastOptions(rounding, word, seed if seed < 2**63 else seed - 2**64)
