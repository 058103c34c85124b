name: q4_0
description: ggml's Q4_0, whose code is its element plus 8
kind: scaled
element:
  kind: table
  values: [-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7]
scale: fp16
signed_scale: true
block: 32
scale_rule: amax
