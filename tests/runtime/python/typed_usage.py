"""What a type checker must make of the API. mypy reads this, and nothing runs it."""

from typing import Any, assert_type

import numpy as np
import torch
from numpy.typing import NDArray

import fpgen
import fpgen.torch

tensor = torch.ones(2, 32)
packed = assert_type(fpgen.encode(tensor, "mxfp4", seed=1), fpgen.Packed[torch.Tensor])
assert_type(fpgen.decode(packed.T), torch.Tensor)
assert_type(fpgen.matmul(tensor, packed.T, may_round=True), torch.Tensor)
assert_type(fpgen.grouped_matmul(tensor, packed.mT, tensor, batch_invariant=True), torch.Tensor)
assert_type(fpgen.grouped_matmul([[1]], [[[1]]], [1], bias=[[1]]), NDArray[Any])
assert_type(packed @ tensor.T, torch.Tensor)
assert_type(fpgen.round([0.3], fpgen.Format("e4m3"), rounding="up"), NDArray[Any])
assert_type(fpgen.decode(fpgen.encode(np.ones(3), "e4m3")), NDArray[Any])
assert_type(fpgen.torch.pack_linears(torch.nn.Sequential(), "mxfp4"), torch.nn.Sequential)
assert_type(fpgen.round(tensor, torch.float8_e5m2), torch.Tensor)
scales = assert_type(fpgen.choose_scales(tensor, "mxfp4"), fpgen.Scales[torch.Tensor])
scales.blocks = assert_type(fpgen.decode(scales.blocks), torch.Tensor) * 2
assert_type(fpgen.encode(tensor, "mxfp4", scales=scales), fpgen.Packed[torch.Tensor])
assert_type(fpgen.round([1], "mxfp4", scales=fpgen.choose_scales([1], "mxfp4")), NDArray[Any])
assert_type(fpgen.round(tensor, "q4_1", scale_rule="search", importance=tensor[0]), torch.Tensor)
assert_type(packed.zero_points, fpgen.Packed[torch.Tensor] | None)
scales.offsets = tensor
fpgen.choose_scales(tensor, "mxfp4", scale_rule="best")  # type: ignore[call-overload]
fpgen.round(tensor, "e4m3", rounding="sideways")  # type: ignore[call-overload]
