"""Quantises one weight of a model, and installs the result in the modules that own the weight."""

import functools
import math

import torch

from fpgen import _native
from fpgen._casts import encode
from fpgen._core._format import Format, FormatLike, ScaleRule
from fpgen.torch._linear import Linear
from fpgen.torch._matrices import Matrices, packed_of
from fpgen.torch._modules import Owner
from fpgen.torch._packed_linear import PackedLinear
from fpgen.torch._packed_matrix import LayerOptions
from fpgen.torch._packed_parameter import pack_parameter

# A format without scales must hold typical activations: these lowest, highest and RMS values.
_USUAL_ACTIVATIONS = -100.0, 100.0, 0.05

# The last of these is MultiheadAttention's output layer, a subclass that adds nothing.
_PLAIN_LINEARS = torch.nn.Linear, Linear, torch.nn.modules.linear.NonDynamicallyQuantizableLinear


def _better_format(format: Format) -> str:
    example = f'fpgen.Format(kind="scaled", element={format!r}, scale="fp32", block="row")'
    return "another format" if format.scale else f"a scaled format, such as {example}"


def layer_options(
    activations: FormatLike | None, may_round: bool, low_latency: bool, batch_invariant: bool
) -> LayerOptions:
    options = LayerOptions.of(activations, may_round, low_latency, batch_invariant)
    format = options.activations
    if (
        format
        and not format.scale
        and _native.check_range(format, *_USUAL_ACTIVATIONS, False, False)
    ):
        raise ValueError(
            f"{format.name} has no scale, and too little range for activations; "
            f"choose {_better_format(format)}"
        )
    return options


def check_range(name: str, weight: torch.Tensor, format: Format) -> None:
    """Refuses what `fpgen convert` refuses, by the same C function.

    The statistics are those of gen/checkpoint/quantise/amax.c. They are computed with PyTorch
    here, because that file's loop is slower and cannot read a GPU's memory.
    """
    if weight.is_meta or weight.numel() == 0:
        return
    lowest, highest = map(float, weight.aminmax())
    has_nan = has_inf = False
    if not math.isfinite(highest - lowest):
        has_nan, has_inf = bool(weight.isnan().any()), bool(weight.isinf().any())
        weight = weight.nan_to_num(0, 0, 0)
        lowest, highest = map(float, weight.aminmax())
    norm = torch.linalg.vector_norm(weight, dtype=torch.promote_types(weight.dtype, torch.float32))
    rms = float(norm) / math.sqrt(int(weight.count_nonzero()) or 1)
    rms = rms or max(highest, -lowest)  # the squares may all have underflowed
    if cause := _native.check_range(format, lowest, highest, rms, has_nan, has_inf):
        raise ValueError(
            f"cannot pack `{name}`: {cause}; exclude it, or choose {_better_format(format)}"
        )


def encode_weight(
    name: str,
    weight: torch.Tensor,
    format: Format,
    is_transposed: bool,
    parts: int | None = None,
    scale_rule: ScaleRule | None = None,
) -> Matrices:
    """Blocks run along the inputs. `parts` cuts each matrix of a stack, as its files would."""
    weight = weight.detach()
    check_range(name, weight, format)
    rows = weight.mT if is_transposed else weight
    quantise = functools.partial(encode, format=format, scale_rule=scale_rule)
    if parts is None:
        matrices = Matrices.of(quantise(rows))
    else:
        stack = (tuple(map(quantise, matrix.chunk(parts))) for matrix in rows)
        matrices = Matrices(tuple(stack), is_stack=True)
    return matrices._replace(is_transposed=is_transposed)


def is_plain_linear(module: torch.nn.Module) -> bool:
    return type(module) in _PLAIN_LINEARS


def install(owners: list[Owner], matrices: Matrices, options: LayerOptions) -> None:
    """A plain Linear becomes a PackedLinear. Any other module gets a packed parameter."""
    matrices = matrices.merged_alike()
    (module, name), *others = owners
    is_plain = is_plain_linear(module) and name == "weight" and not others
    if is_plain and len(matrices.parts) == 1 and not matrices.is_transposed:
        PackedLinear.take_over(module, packed_of(matrices.parts[0]), options)
    else:
        pack_parameter(owners, matrices, options)
