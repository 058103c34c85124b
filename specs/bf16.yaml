name: bf16
description: bfloat16, the upper half of a binary32
exponent_bits: 8
mantissa_bits: 7
bias: 127
