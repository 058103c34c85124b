"""The schemas of the custom operators, and the conversion of calls to and from their arguments.

An operator takes only tensors, numbers and strings. So each operand and each set of options is
flattened into several arguments, and a format travels as its text.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from fpgen._core._backend import GemmOptions
from fpgen._core._cast_options import CastOptions
from fpgen._core._format import Format, from_text
from fpgen._core._operand import Operand, PackedOperand, ScaleArrays

# For an ordinary tensor, the format is None and the arguments after it are unused.
_OPERAND = (
    "Tensor {0}, str? {0}_format, SymInt {0}_columns, Tensor? {0}_scales,"
    " Tensor? {0}_tensor_scale, bool {0}_transposed, bool {0}_is_prepacked"
)
_CAST_OPTIONS = "str? rounding, str? saturation, SymInt seed, Tensor? offset"
_SOURCE, _A, _B = (_OPERAND.format(name) for name in ("source", "a", "b"))
_CAST = f"{_SOURCE}, {_CAST_OPTIONS}, str? format, Tensor? scales, Tensor? tensor_scale"
_RULE = "str? scale_rule=None, Tensor? importance=None"
_OPERAND_COUNT = _OPERAND.count(",") + 1
_NO_OPTIONS = CastOptions()

# Exported programs are stored with their arguments, so a new one comes last and has a default.
# PyTorch leaves out the trailing arguments that have their default values.
CHOOSE_SCALES_SCHEMA = f"({_SOURCE}, str format, {_RULE}) -> Tensor[]"
ENCODE_SCHEMA = f"({_CAST}, bool returns_amax, {_RULE}) -> Tensor[]"
ROUND_SCHEMA = f"({_CAST}, ScalarType dtype, {_RULE}) -> Tensor"
MATMUL_SCHEMA = (
    f"({_A}, {_B}, Tensor? bias, ScalarType dtype, {_CAST_OPTIONS},"
    " str accumulation, bool may_round, bool prepacks_b, bool batch_invariant=False,"
    " bool clears_rest=True, Tensor? offsets=None) -> Tensor"
)
UNPACK_SCHEMA = f"({_SOURCE}) -> Tensor[]"

# The positions of the differentiable tensors among matmul's arguments.
A_INDEX, B_INDEX, BIAS_INDEX = 0, _OPERAND_COUNT, 2 * _OPERAND_COUNT


class Cast(NamedTuple):
    source: Operand
    format: Any  # a Format, or None if `round` only converts
    options: CastOptions | None
    given: ScaleArrays | None
    own: Any  # the argument in which the operators differ: `returns_amax` or `dtype`


class Matmul(NamedTuple):
    a: Operand
    b: Operand
    bias: torch.Tensor | None
    dtype: torch.dtype
    rounding: CastOptions | None
    options: GemmOptions
    offsets: torch.Tensor | None


def flat_operand(x: Operand) -> tuple[Any, ...]:
    if not isinstance(x, PackedOperand):
        return x, None, 0, None, None, False, False
    columns = x.shape[-2 if x.transposed else -1] if x.shape else 1  # in a row of `codes`
    return x.codes, x.format._text, columns, x.scales, x.tensor_scale, x.transposed, x.is_prepacked


def read_operand(arguments: Sequence[Any]) -> Operand:
    if arguments[1] is None:
        return arguments[0]
    codes, text, columns, scales, tensor_scale, transposed, is_prepacked, *_ = arguments
    rows = codes.shape[:-1]
    shape = (*rows[:-1], columns, rows[-1]) if transposed else (*rows, columns)
    format = from_text(text)
    return PackedOperand(codes, format, shape, scales, tensor_scale, transposed, is_prepacked)


def _flat_rounding(options: CastOptions | None) -> tuple[Any, ...]:
    options = options or _NO_OPTIONS
    return options.rounding, options.saturation, options.seed, options.offset


def _flat_rule(options: CastOptions | None) -> tuple[Any, ...]:
    options = options or _NO_OPTIONS
    return options.scale_rule, _detached(options.importance)


def _detached(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """Scales have no gradient, and so nor has what a user computed them from."""
    return None if tensor is None else tensor.detach()


def _read_options(
    rounding: Any, saturation: Any, seed: int, offset: Any, *rule: Any
) -> CastOptions | None:
    is_default = seed == 0 and all(x is None for x in (rounding, saturation, offset, *rule))
    return None if is_default else CastOptions(rounding, saturation, seed, offset, *rule)


def flat_choice(source: Operand, format: Format, options: CastOptions | None) -> tuple[Any, ...]:
    return *flat_operand(source), format._text, *_flat_rule(options)


def read_choice(arguments: Sequence[Any]) -> tuple[Operand, Format, CastOptions | None]:
    text, *rule = arguments[_OPERAND_COUNT:]
    return read_operand(arguments), from_text(text), _read_options(None, None, 0, None, *rule)


def flat_cast(
    source: Operand,
    format: Format | None,
    options: CastOptions | None,
    given: ScaleArrays | None,
    own: object,
) -> tuple[Any, ...]:
    scales, tensor_scale = given or (None, None)
    target = None if format is None else format._text, scales, _detached(tensor_scale)
    return *flat_operand(source), *_flat_rounding(options), *target, own, *_flat_rule(options)


def read_cast(arguments: Sequence[Any]) -> Cast:
    rounding, saturation, seed, offset, *rest = arguments[_OPERAND_COUNT:]
    text, scales, tensor_scale, own, *rule = rest
    options = _read_options(rounding, saturation, seed, offset, *rule)
    given = None if scales is None else ScaleArrays(scales, tensor_scale)
    return Cast(read_operand(arguments), text and from_text(text), options, given, own)


def flat_matmul(
    a: Operand,
    b: Operand,
    bias: torch.Tensor | None,
    dtype: torch.dtype,
    rounding: CastOptions | None,
    options: GemmOptions,
    offsets: torch.Tensor | None,
) -> tuple[Any, ...]:
    operands = *flat_operand(a), *flat_operand(b), bias
    return *operands, dtype, *_flat_rounding(rounding), *options, offsets


def read_matmul(arguments: Sequence[Any]) -> Matmul:
    a, b = read_operand(arguments), read_operand(arguments[B_INDEX:])
    bias, dtype, rounding, saturation, seed, offset, *options = arguments[BIAS_INDEX:]
    offsets = options.pop() if len(options) > len(GemmOptions._fields) else None
    casting = _read_options(rounding, saturation, seed, offset)
    return Matmul(a, b, bias, dtype, casting, GemmOptions(*options), offsets)
