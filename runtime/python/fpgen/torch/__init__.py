"""PyTorch layers in any format, for inference with packed weights and for mixed-precision training.

The casts and matmuls here are the same functions as in `fpgen`. Importing this package registers
the custom operators that they become when PyTorch traces them.
"""

from fpgen._casts import choose_scales, decode, encode, round
from fpgen._inputs import register_torch
from fpgen._matmul import grouped_matmul, matmul
from fpgen.torch import _unpacking as _unpacking  # registers a hook for peft
from fpgen.torch._linear import Linear
from fpgen.torch._models import apply_policy, pack_linears
from fpgen.torch._packed_experts import PackedExperts
from fpgen.torch._packed_linear import PackedLinear
from fpgen.torch._packed_matrix import PackedMatrix
from fpgen.torch._quantize import quantize
from fpgen.torch._sampling import sample_calibration

__all__ = [
    "Linear",
    "PackedExperts",
    "PackedLinear",
    "PackedMatrix",
    "apply_policy",
    "choose_scales",
    "decode",
    "encode",
    "grouped_matmul",
    "matmul",
    "pack_linears",
    "quantize",
    "round",
    "sample_calibration",
]

register_torch()
