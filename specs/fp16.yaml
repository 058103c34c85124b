name: fp16
description: IEEE 754 binary16
exponent_bits: 5
mantissa_bits: 10
bias: 15
