"""The custom operators `torch.ops.fpgen.*`, and the backend that calls them.

Each operator has two functions: one that does the work, and a "fake" one that only gives the
results' shapes to a tracer. _dispatch.py adds the gradients. The operators are not public API.
"""

from collections.abc import Callable
from typing import Any

import torch

from fpgen._core._backend import GEMM_DEFAULTS, Backend, GemmOptions, matmul_shape
from fpgen._core._cast_options import CastOptions
from fpgen._core._format import Format
from fpgen._core._library import Array, Dtype
from fpgen._core._operand import Operand, PackedOperand, ScaleArrays, part_layouts
from fpgen._tensors import _schemas
from fpgen._tensors._gpu_weights import gpu_weights_of
from fpgen._tensors._library import DIRECT, TORCH
from fpgen._tensors._schemas import (
    flat_cast,
    flat_choice,
    flat_matmul,
    flat_operand,
    read_cast,
    read_choice,
    read_matmul,
    read_operand,
)


def _fake_parts(arguments: Any, format: Format) -> list[torch.Tensor]:
    layouts = part_layouts(TORCH, format, read_operand(arguments).shape)
    return [arguments[0].new_empty(shape, dtype=dtype) for shape, dtype in layouts]


def _choose_scales(*arguments: Any) -> list[torch.Tensor]:
    chosen = DIRECT.choose_scales(*read_choice(arguments))
    return [part for part in chosen if part is not None]


def _fake_choose_scales(*arguments: Any) -> list[torch.Tensor]:
    _, format, _ = read_choice(arguments)
    return _fake_parts(arguments, format)[1:]


def _new_amax(arguments: Any, returns_amax: bool) -> list[torch.Tensor]:
    return [arguments[0].new_zeros((), dtype=torch.float32)] if returns_amax else []


def _encode(*arguments: Any) -> list[torch.Tensor]:
    source, format, options, given, returns_amax = read_cast(arguments)
    amax = _new_amax(arguments, returns_amax)
    return DIRECT.encode(source, format, options, given, *amax).parts + amax


def _fake_encode(*arguments: Any) -> list[torch.Tensor]:
    call = read_cast(arguments)
    return _fake_parts(arguments, call.format) + _new_amax(arguments, call.own)


def run_round(*arguments: Any) -> Array:
    source, format, options, given, dtype = read_cast(arguments)
    return DIRECT.round(source, format, dtype, options, given)


def _fake_round(*arguments: Any) -> Array:
    call = read_cast(arguments)
    return arguments[0].new_empty(call.source.shape, dtype=call.own)


def run_matmul(*arguments: Any) -> Array:
    call = read_matmul(arguments)
    return DIRECT.matmul(*call, gpu_weights_of(call.a, call.b, call.options))


def _fake_matmul(*arguments: Any) -> Array:
    """One meta tensor is enough to bring a call here, and the result would then be garbage."""
    a, b, bias, dtype, _, _, offsets = read_matmul(arguments)
    for name, other in ("b", b), ("bias", bias), ("offsets", offsets):
        if other is not None and other.device != a.device:
            raise ValueError(
                f"`a` is on {a.device} and `{name}` on {other.device}; move one of them"
            )
    return arguments[0].new_empty(matmul_shape(a, b, offsets), dtype=dtype)


def _unpack(*arguments: Any) -> list[torch.Tensor]:
    """Leaves out the tensor scale, because an operator must not return one of its inputs."""
    weight = DIRECT.unpack(read_operand(arguments))
    return [part for part in (weight.codes, weight.scales) if part is not None]


def _fake_unpack(*arguments: Any) -> list[torch.Tensor]:
    return _fake_parts(arguments, read_operand(arguments).format)[:2]


def _define(name: str, schema: str, run: Any, fake: Any) -> Any:
    torch.library.define(f"fpgen::{name}", schema)
    torch.library.impl(f"fpgen::{name}", "default", run)
    torch.library.register_fake(f"fpgen::{name}", fake)
    return getattr(torch.ops.fpgen, name).default


CHOOSE_SCALES = _define(
    "choose_scales", _schemas.CHOOSE_SCALES_SCHEMA, _choose_scales, _fake_choose_scales
)
ENCODE = _define("encode", _schemas.ENCODE_SCHEMA, _encode, _fake_encode)
ROUND = _define("round", _schemas.ROUND_SCHEMA, run_round, _fake_round)
MATMUL = _define("matmul", _schemas.MATMUL_SCHEMA, run_matmul, _fake_matmul)
UNPACK = _define("unpack", _schemas.UNPACK_SCHEMA, _unpack, _fake_unpack)


class Operators(Backend):
    """Flattens each call for its operator. Eager autograd passes its own `round` and `matmul`."""

    def __init__(self, round: Callable[..., Any], matmul: Callable[..., Any]) -> None:
        super().__init__(TORCH)
        self._round, self._matmul = round, matmul

    def choose_scales(
        self, source: Operand, format: Format, options: CastOptions | None = None
    ) -> ScaleArrays:
        tensor, *rest = flat_choice(source, format, options)
        return ScaleArrays(*CHOOSE_SCALES(tensor.detach(), *rest))

    def encode(
        self,
        source: Operand,
        format: Format,
        options: CastOptions | None = None,
        given: ScaleArrays | None = None,
        amax: Array = None,
    ) -> PackedOperand:
        tensor, *rest = flat_cast(source, format, options, given, amax is not None)
        codes, *scales = ENCODE(tensor.detach(), *rest)
        if amax is not None:
            amax.copy_(torch.maximum(amax, scales.pop()))
        return PackedOperand(codes, format, source.shape, *scales)

    def round(
        self,
        source: Operand,
        format: Format | None,
        dtype: Dtype,
        options: CastOptions | None = None,
        given: ScaleArrays | None = None,
    ) -> Array:
        result = self._round(*flat_cast(source, format, options, given, dtype))
        return result if source.shape else result.reshape(())  # a packed scalar travels as a row

    def matmul(
        self,
        a: Operand,
        b: Operand,
        bias: Array,
        dtype: Dtype,
        rounding: CastOptions | None = None,
        options: GemmOptions = GEMM_DEFAULTS,
        offsets: Array = None,
        weights: object = None,  # the operator looks them up for itself
    ) -> Array:
        return self._matmul(*flat_matmul(a, b, bias, dtype, rounding, options, offsets))

    def unpack(self, prepacked: PackedOperand) -> PackedOperand:
        codes, *rest = UNPACK(*flat_operand(prepacked))
        scales = rest[0] if rest else None
        format, shape = prepacked.format, prepacked.shape
        return PackedOperand(codes, format, shape, scales, prepacked.tensor_scale)
