name: q8_0
description: ggml's Q8_0
kind: scaled
element:
  kind: int
  bits: 8
  symmetric: true
scale: fp16
block: 32
scale_rule: amax
