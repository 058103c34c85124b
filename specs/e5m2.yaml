name: e5m2
description: OCP 8-bit float with IEEE special values; float8_e5m2 in PyTorch and ml_dtypes
exponent_bits: 5
mantissa_bits: 2
bias: 15
