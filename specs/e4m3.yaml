name: e4m3
description: OCP 8-bit float; float8_e4m3fn in PyTorch and ml_dtypes
exponent_bits: 4
mantissa_bits: 3
bias: 7
nan: all_ones
saturation: true
