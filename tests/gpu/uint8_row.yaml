description: Asymmetric 8-bit weights with a scale and a zero point for each row, for the GPU's benchmark
kind: scaled
element: {kind: int, bits: 8, signed: false}
zero_point: {kind: int, bits: 8, signed: false}
scale: fp32
block: row
