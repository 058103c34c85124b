name: iq4_nl
description: ggml's IQ4_NL, a lopsided table under signed scales
kind: scaled
element:
  kind: table
  values: [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
scale: fp16
signed_scale: true
block: 32
scale_rule: search
