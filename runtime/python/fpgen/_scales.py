"""fpgen.Scales, which carries scales from `choose_scales`, through calibration, to `encode`."""

from typing import Any, Generic

from fpgen._core._backend import Backend
from fpgen._core._cast_options import CastOptions
from fpgen._core._entries import join_entries, split_entries
from fpgen._core._format import Format, FormatLike, as_format
from fpgen._core._library import Library
from fpgen._core._operand import A, Operand, PackedOperand, ScaleArrays, blocks_shape
from fpgen._inputs import backend_of, read
from fpgen._packed import Packed, wrap
from fpgen._parts import given_offsets, is_integer_array, offsets_keyword


class Scales(Generic[A]):
    """The scales of one array in a scaled format, as `choose_scales` returns them.

        decode(scales.blocks)         # the block scales as floats
        scales.blocks = floats        # rounds new values to the scale's format
        scales.blocks.data[...] += 1  # changes their codes in place
        scales.zero_points = floats   # or `offsets`, if the format has them
        scales.tensor_scale *= 2      # one float32, or None if the format has no tensor scale

    To use a packed array's scales again, make `Scales(t.format, t.scales, t.tensor_scale)`, with
    `zero_points=t.zero_points` or `offsets=t.offsets` if it has them.
    """

    __module__ = "fpgen"
    __slots__ = ("_blocks", "_format", "_offsets", "tensor_scale")

    _blocks: Packed[A]
    _offsets: Packed[A] | None  # or the zero points

    def __init__(
        self,
        format: FormatLike,
        blocks: Packed[A] | A,
        tensor_scale: A | None = None,
        *,
        zero_points: Packed[A] | A | None = None,
        offsets: Packed[A] | A | None = None,
    ) -> None:
        self._format = as_format(format)
        self.blocks = blocks
        self.tensor_scale = tensor_scale
        self._set_offsets(given_offsets(self._format, zero_points, offsets))

    @property
    def format(self) -> Format:
        """The scaled format that these scales are for."""
        return self._format

    @property
    def blocks(self) -> Packed[A]:
        """One scale for each block, in `format.scale`. It can be set to a `Packed` or to floats."""
        return self._blocks

    @blocks.setter
    def blocks(self, blocks: Packed[A] | A) -> None:
        self._blocks = _packed_in(scale_format_of(self._format), blocks, "blocks", "scale")

    @property
    def zero_points(self) -> Packed[A] | None:
        """Each block's zero point, in `format.zero_point`, or None. It is set as `blocks` is."""
        return None if self._format.zero_point is None else self._offsets

    @zero_points.setter
    def zero_points(self, zero_points: Packed[A] | A | None) -> None:
        self._set_offsets(given_offsets(self._format, zero_points, self.offsets))

    @property
    def offsets(self) -> Packed[A] | None:
        """Each block's offset, in `format.offset`, or None. It is set as `blocks` is."""
        return None if self._format.offset is None else self._offsets

    @offsets.setter
    def offsets(self, offsets: Packed[A] | A | None) -> None:
        self._set_offsets(given_offsets(self._format, self.zero_points, offsets))

    def _set_offsets(self, given: Packed[A] | A | None) -> None:
        format, name = self._format._offset_format, offsets_keyword(self._format)
        if format is not None and given is None:
            raise ValueError(f"{self._format.name} needs `{name}`")
        key = name.removesuffix("s")
        self._offsets = None if format is None else _packed_in(format, given, name, key)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Pickles of the first release have no `_offsets`."""
        for name, value in ({"_offsets": None} | state[1]).items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return f"<fpgen.Scales for {self._format.name}, {self._blocks.shape} blocks>"


def _packed_in(format: Format, given: Any, argument: str, key: str) -> Packed[Any]:
    """Rounds floats to `format`, which is a scaled format's `key`, or checks a `Packed`."""
    if is_integer_array(given):  # these could be values or codes
        raise TypeError(
            f"`{argument}` takes floats or a Packed, not integers; wrap codes as "
            f"fpgen.Packed(codes, format.{key})"
        )
    backend, operand = read(given)
    if not isinstance(operand, PackedOperand):
        return wrap(backend.select(operand).encode(operand, format))
    if operand.format._identity != format._identity:
        raise ValueError(
            f"`{argument}` must be in `format.{key}`, which is {format!r}, not in "
            f"{operand.format!r}"
        )
    if operand.transposed:
        raise ValueError(f"`{argument}` must not be transposed, since blocks follow the last axis")
    if operand.tensor_scale is not None:
        raise ValueError(
            f"`{argument}` must not have a tensor scale; pass `decode({argument})` instead"
        )
    return wrap(operand)


def scales_of(library: Library, format: Format, chosen: ScaleArrays) -> Scales[Any]:
    blocks, offsets = split_entries(library, format, chosen.scales)
    keywords = {} if offsets is None else {offsets_keyword(format): wrap(offsets)}
    return Scales(format, wrap(blocks), chosen.tensor_scale, **keywords)


def scale_format_of(format: Format) -> Format:
    if format.scale is None:
        raise ValueError(f"{format.name} is not a scaled format, so it has no scales")
    return format.scale


def read_scales(
    scales: Scales[Any], backend: Backend, source: Operand, format: Format
) -> ScaleArrays:
    """Checks that the scales fit a cast of `source` to `format`, and returns their arrays."""
    if not isinstance(scales, Scales):
        raise TypeError(
            f"`scales` takes a fpgen.Scales, as choose_scales returns, not {type(scales).__name__}"
        )
    if scales.format._identity != format._identity:
        raise ValueError(f"the scales are for {scales.format!r}, not for {format!r}")
    library, offsets = backend.library, scales._offsets
    _check_blocks(scales.blocks, "blocks", backend, source, format)
    if offsets is not None:
        _check_blocks(offsets, offsets_keyword(format), backend, source, format)
    scale = scales.tensor_scale
    if (scale is not None) != format._has_tensor_scale:
        need = "needs a" if scale is None else "takes no"
        raise ValueError(f"{format.name} {need} `tensor_scale`")
    if scale is not None:
        is_float32 = hasattr(scale, "dtype") and scale.dtype == library.float32
        if not is_float32 or scale.shape not in ((), (1,)):
            raise ValueError(f"`tensor_scale` must be a {library.name} array of one float32")
        scale = scale.reshape(1)
        _check_device(source, scale, "scales.tensor_scale")
    words = None if offsets is None else offsets._operand
    return ScaleArrays(join_entries(library, scales.blocks._operand, words), scale)


def _check_blocks(
    blocks: Packed[Any], name: str, backend: Backend, source: Operand, format: Format
) -> None:
    _check_library(backend, backend_of(blocks.data), "scales")
    if blocks.shape != (wanted := blocks_shape(format, source.shape)):
        raise ValueError(
            f"{format.name} cuts the shape {tuple(source.shape)} into {wanted} blocks, but "
            f"`scales.{name}` has the shape {blocks.shape}"
        )
    _check_device(source, blocks.data, f"scales.{name}")


def _check_library(of_x: Backend, other: Backend, name: str) -> None:
    if other is not of_x:
        raise TypeError(
            f"`x` is an array of {of_x.library.name}, and `{name}` of {other.library.name}"
        )


def _check_device(source: Operand, array: Operand, name: str) -> None:
    if array.device != source.device:
        raise ValueError(
            f"`x` is on {source.device} and `{name}` on {array.device}; move one of them"
        )


def with_scale_rule(
    options: CastOptions | None,
    backend: Backend,
    source: Operand,
    format: Format,
    scale_rule: str | None,
    importance: Any,
) -> CastOptions:
    """Checks the two keywords that say how scales are chosen, and adds them to the options."""
    scale_format_of(format)
    if importance is not None:
        if (scale_rule or format.scale_rule) != "search":
            raise ValueError('`importance` weights a search for scales; pass scale_rule="search"')
        other, importance = read(importance)
        _check_library(backend, other, "importance")
        _check_device(source, importance, "importance")
        columns = source.shape[-1] if source.shape else 1
        if tuple(importance.shape) != (columns,):
            raise ValueError(
                f"`importance` needs one number for each of the {columns} columns of `x`, but its "
                f"shape is {tuple(importance.shape)}"
            )
        if importance.dtype != backend.library.float32:
            importance = backend.select(importance).round(importance, None, backend.library.float32)
    rounding, saturation, seed, offset, *_ = options or CastOptions()
    return CastOptions(rounding, saturation, seed, offset, scale_rule, importance)
