name: ternary
description: -1, 0 or 1, times the mean magnitude of 256 elements
kind: scaled
element:
  kind: int
  bits: 2
  symmetric: true
scale: fp16
block: 256
scale_rule: mean
