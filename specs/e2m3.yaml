name: e2m3
description: OCP 6-bit float; float6_e2m3fn
exponent_bits: 2
mantissa_bits: 3
bias: 1
nan: none
