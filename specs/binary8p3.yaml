name: binary8p3
description: IEEE P3109 draft, signed and extended, with 3 bits of precision
exponent_bits: 5
mantissa_bits: 2
bias: 16
nan: negative_zero
infinity: true
