name: q4_1
description: ggml's Q4_1, with a scale and an offset for 32 elements
kind: scaled
element:
  kind: int
  bits: 4
  signed: false
scale: fp16
offset: fp16
block: 32
scale_rule: amax
