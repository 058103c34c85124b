name: e4m3fnuz
description: AMD's 8-bit float with one zero and one NaN; float8_e4m3fnuz
exponent_bits: 4
mantissa_bits: 3
bias: 8
nan: negative_zero
