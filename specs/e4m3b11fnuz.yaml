name: e4m3b11fnuz
description: 8-bit float biased toward small values; float8_e4m3b11fnuz
exponent_bits: 4
mantissa_bits: 3
bias: 11
nan: negative_zero
