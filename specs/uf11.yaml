name: uf11
description: Unsigned 11-bit float of the R11G11B10 graphics format
exponent_bits: 5
mantissa_bits: 6
bias: 15
signed: false
saturation: keep_inf
