name: tf32
description: TensorFloat-32, stored high in 32 bits so that its arrays are valid floats
exponent_bits: 8
mantissa_bits: 10
bias: 127
storage_bits: 32
align: high
