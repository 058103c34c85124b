name: dlfloat16
description: IBM's DLFloat, which has no subnormals
exponent_bits: 6
mantissa_bits: 9
bias: 31
nan: all_ones
lowest_binade: normal_with_zero
rounding: nearest_away
