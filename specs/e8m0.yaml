name: e8m0
description: OCP power-of-two scale; float8_e8m0fnu
exponent_bits: 8
mantissa_bits: 0
bias: 127
signed: false
nan: all_ones
lowest_binade: normal
