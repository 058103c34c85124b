name: e3m4
description: 8-bit float that trades range for precision; float8_e3m4
exponent_bits: 3
mantissa_bits: 4
bias: 3
