name: binary8p4
description: IEEE P3109 draft, signed and extended, with 4 bits of precision
exponent_bits: 4
mantissa_bits: 3
bias: 8
nan: negative_zero
infinity: true
