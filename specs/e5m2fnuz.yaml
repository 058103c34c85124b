name: e5m2fnuz
description: AMD's wide-range 8-bit float with one zero and one NaN; float8_e5m2fnuz
exponent_bits: 5
mantissa_bits: 2
bias: 16
nan: negative_zero
