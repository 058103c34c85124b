name: uint4_group
description: Asymmetric 4-bit integers with a scale and a zero point for 128 elements, as in AWQ and GPTQ
kind: scaled
element:
  kind: int
  bits: 4
  signed: false
scale: fp16
zero_point:
  kind: int
  bits: 4
  signed: false
block: 128
scale_rule: amax
