name: bf16_trunc
description: bfloat16 that truncates, as first proposed
exponent_bits: 8
mantissa_bits: 7
bias: 127
rounding: toward_zero
