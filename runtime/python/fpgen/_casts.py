"""The public casts: encode, decode, round and choose_scales."""

from typing import Any, Unpack, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from fpgen._core._backend import Backend
from fpgen._core._cast_options import (
    CastOptions,
    QuantiseKeywords,
    Rounding,
    Saturation,
    cast_options,
)
from fpgen._core._format import Format, FormatLike, ScaleRule, as_format
from fpgen._core._library import Dtype, Library
from fpgen._core._operand import Operand, ScaleArrays, Tensor
from fpgen._inputs import read
from fpgen._packed import Packed, wrap
from fpgen._scales import Scales, read_scales, scales_of, with_scale_rule


@overload
def encode(
    x: Tensor | Packed[Tensor],
    format: FormatLike,
    *,
    scales: Scales[Tensor] | None = None,
    **options: Unpack[QuantiseKeywords],
) -> Packed[Tensor]: ...
@overload
def encode(
    x: ArrayLike,
    format: FormatLike,
    *,
    scales: Scales[NDArray[Any]] | None = None,
    **options: Unpack[QuantiseKeywords],
) -> Packed[NDArray[Any]]: ...
def encode(
    x: Any,
    format: FormatLike,
    *,
    scales: Scales[Any] | None = None,
    rounding: Rounding | None = None,
    saturation: Saturation | None = None,
    seed: int | None = None,
    scale_rule: ScaleRule | None = None,
    importance: Any = None,
) -> Packed[Any]:
    """Quantises `x` to a format, and returns the packed elements with their scales.

    Blocks run along the last axis. The format's scale rule chooses the scales, unless you pass
    `scales` from `choose_scales`. `rounding`, `saturation` and `scale_rule` override the format's
    own. Under the rule "search", `importance` weights each column's squared errors. Without a
    `seed`, stochastic rounding uses the random generator of NumPy or PyTorch.
    """
    backend, source = read(x)
    format = as_format(format)
    options, given = cast_options(backend.library, source, format, rounding, saturation, seed), None
    if scales is not None or scale_rule is not None or importance is not None:
        options, given = _scaling(backend, source, format, options, scales, scale_rule, importance)
    return wrap(backend.select(source).encode(source, format, options, given))


@overload
def decode(t: Tensor | Packed[Tensor], dtype: Any = None) -> Tensor: ...
@overload
def decode(t: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]: ...
def decode(t: Any, dtype: Any = None) -> Any:
    """Returns the values of a packed array, as float32 unless you give a `dtype`."""
    backend, source = read(t)
    dtype = backend.library.float32 if dtype is None else backend.library.result_dtype(dtype)
    return backend.select(source).round(source, None, dtype)


@overload
def round(
    x: Tensor | Packed[Tensor],
    format: FormatLike,
    *,
    dtype: Any = None,
    scales: Scales[Tensor] | None = None,
    **options: Unpack[QuantiseKeywords],
) -> Tensor: ...
@overload
def round(
    x: ArrayLike,
    format: FormatLike,
    *,
    dtype: DTypeLike | None = None,
    scales: Scales[NDArray[Any]] | None = None,
    **options: Unpack[QuantiseKeywords],
) -> NDArray[Any]: ...
def round(
    x: Any,
    format: FormatLike,
    *,
    dtype: Any = None,
    scales: Scales[Any] | None = None,
    rounding: Rounding | None = None,
    saturation: Saturation | None = None,
    seed: int | None = None,
    scale_rule: ScaleRule | None = None,
    importance: Any = None,
) -> Any:
    """Fake-quantises `x`: returns the values that `encode` and then `decode` would give.

    The result has the dtype of `x` if that is a float of 16 bits or more, and otherwise float32.
    Under autograd, the gradient passes straight through.
    """
    backend, source = read(x)
    library, format = backend.library, as_format(format)
    dtype = _default_dtype(library, source) if dtype is None else library.result_dtype(dtype)
    options, given = cast_options(library, source, format, rounding, saturation, seed), None
    if scales is not None or scale_rule is not None or importance is not None:
        options, given = _scaling(backend, source, format, options, scales, scale_rule, importance)
    return backend.select(source).round(source, format, dtype, options, given)


@overload
def choose_scales(
    x: Tensor | Packed[Tensor],
    format: FormatLike,
    *,
    scale_rule: ScaleRule | None = None,
    importance: Tensor | None = None,
) -> Scales[Tensor]: ...
@overload
def choose_scales(
    x: ArrayLike,
    format: FormatLike,
    *,
    scale_rule: ScaleRule | None = None,
    importance: ArrayLike | None = None,
) -> Scales[NDArray[Any]]: ...
def choose_scales(
    x: Any, format: FormatLike, *, scale_rule: ScaleRule | None = None, importance: Any = None
) -> Scales[Any]:
    """Returns the scales that `encode` would choose for `x`, without rounding any element.

        scales = choose_scales(x, "int4_group")
        scales.blocks = decode(scales.blocks) * 0.9  # clip outliers to gain precision
        packed = encode(x, "int4_group", scales=scales)

    If you leave the scales unchanged, `encode` gives the same bytes as it does without them.
    """
    backend, source = read(x)
    format = as_format(format)
    options = with_scale_rule(None, backend, source, format, scale_rule, importance)
    chosen = backend.select(source).choose_scales(source, format, options)
    return scales_of(backend.library, format, chosen)


def _scaling(
    backend: Backend,
    source: Operand,
    format: Format,
    options: CastOptions | None,
    scales: Scales[Any] | None,
    scale_rule: ScaleRule | None,
    importance: Any,
) -> tuple[CastOptions | None, ScaleArrays | None]:
    """Reads the keywords that give a cast its scales, or say how it chooses them."""
    if scales is None:
        return with_scale_rule(options, backend, source, format, scale_rule, importance), None
    if scale_rule is not None or importance is not None:
        raise ValueError(
            "`scales` are already chosen; pass `scale_rule` and `importance` to choose_scales"
        )
    return options, read_scales(scales, backend, source, format)


def _default_dtype(library: Library, source: Operand) -> Dtype:
    dtype = source.dtype
    format = library.formats.get(dtype)
    is_wide_float = format is not None and format.kind == "float" and format.bits >= 16
    return dtype if is_wide_float else library.float32
