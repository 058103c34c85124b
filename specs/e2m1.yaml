name: e2m1
description: OCP 4-bit float; float4_e2m1fn
exponent_bits: 2
mantissa_bits: 1
bias: 1
nan: none
