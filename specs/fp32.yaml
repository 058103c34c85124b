name: fp32
description: IEEE 754 binary32
exponent_bits: 8
mantissa_bits: 23
bias: 127
