name: e3m2
description: OCP 6-bit float; float6_e3m2fn
exponent_bits: 3
mantissa_bits: 2
bias: 3
nan: none
