name: e4m3_ieee
description: 8-bit float with IEEE special values; float8_e4m3 in ml_dtypes and DLPack
exponent_bits: 4
mantissa_bits: 3
bias: 7
