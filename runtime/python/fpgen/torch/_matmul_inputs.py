"""Recognises the operators that multiply by a model's weights, and finds their inputs.

It goes by the operands' addresses and strides, so it does not matter which module does the
multiplying, or through which view: `F.linear`, GPT-2's `addmm` and a stack of experts all count.
"""

import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch

from fpgen._tensors._library import PLAIN_TYPES
from fpgen.torch._passes import Call
from fpgen.torch._selection import Weight

aten = torch.ops.aten

# The position of the left operand.
_MATMULS = {aten.mm.default: 0, aten.bmm.default: 0, aten.addmm.default: 1, aten.baddbmm.default: 1}


class Source(NamedTuple):
    """A weight's tensor, or a copy that a forward pass has made of some of its matrices."""

    weight: Weight
    tensor: torch.Tensor
    matrices: Sequence[int]


class Use(NamedTuple):
    weight: Weight
    inputs: list[tuple[int, torch.Tensor]]  # a matrix of the weight, and its tokens x inputs
    argument: int  # which of the operator's arguments is the weight
    is_plain: bool  # the result is all of the inputs x one whole matrix, plus any bias

    @property
    def x(self) -> torch.Tensor:
        return self.inputs[0][1]


def _holds(tensor: torch.Tensor, view: torch.Tensor) -> bool:
    span = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    distance = view.data_ptr() - tensor.data_ptr()
    return view.device == tensor.device and 0 <= distance <= span * tensor.element_size()


def _matrices_in(source: Source, b: torch.Tensor) -> list[int] | None:
    """Names the matrix in each batch of `b`, if its axis K runs along the weight's inputs."""
    tensor, axis = source.tensor, -2 if source.weight.is_transposed else -1
    length = tensor.shape[axis]
    if b.shape[-2] != length or (length > 1 and b.stride(-2) != tensor.stride(axis)):
        return None
    batches, step = (len(b), b.stride(0)) if b.ndim == 3 else (1, 0)
    if len(source.matrices) == 1:
        return [source.matrices[0]] * batches
    first = (b.data_ptr() - tensor.data_ptr()) // tensor.element_size()
    count = len(source.matrices)
    return [source.matrices[(first + i * step) // tensor.stride(0) % count] for i in range(batches)]


def _by_matrix(matrices: list[int], x: torch.Tensor) -> list[tuple[int, torch.Tensor]]:
    """Joins the batches of `x` that meet the same matrix."""
    batches: dict[int, list[int]] = {}
    for batch, matrix in enumerate(matrices):
        batches.setdefault(matrix, []).append(batch)
    if len(batches) == 1:
        return [(matrices[0], x.flatten(0, -2))]
    return [(matrix, x[own].flatten(0, -2)) for matrix, own in batches.items()]


class Finder:
    """Finds the uses of these weights among the operators of a forward pass."""

    def __init__(self, weights: list[Weight]) -> None:
        sources = [Source(w, w.tensor, range(count_matrices(w))) for w in weights]
        self._sources = sorted(sources, key=lambda source: source.tensor.data_ptr())
        self._addresses = [source.tensor.data_ptr() for source in self._sources]

    def _source_of(self, view: Any, copy: Source | None) -> Source | None:
        if type(view) not in PLAIN_TYPES or view.layout is not torch.strided or view.is_nested:
            return None
        if view.ndim < 2 or not view.numel():
            return None
        nearest = self._sources[bisect.bisect(self._addresses, view.data_ptr()) - 1]
        return next((s for s in (nearest, copy) if s and _holds(s.tensor, view)), None)

    def copy_made(self, call: Call, result: Any) -> Source | None:
        """Recognises `weight.to(dtype)` and `experts[indices]`."""
        if call.operator not in (aten._to_copy.default, aten.index.Tensor):
            return None
        source = self._source_of(call.args[0], None)
        if not source or call.args[0].shape != source.tensor.shape or not torch.is_tensor(result):
            return None
        if call.operator is aten._to_copy.default:
            return source._replace(tensor=result)
        chosen, *others = call.args[1]
        if others or result.ndim != 3 or source.tensor.ndim != 3 or chosen.dtype is torch.bool:
            return None
        return Source(source.weight, result, (chosen % len(source.tensor)).tolist())

    def use_in(self, call: Call, copy: Source | None) -> Use | None:
        """`copy` is the last one that this forward pass has made."""
        if call.operator not in _MATMULS:
            return self._grouped_use(call, copy) if "grouped_mm" in str(call.operator) else None
        left = _MATMULS[call.operator]
        a, b = call.args[left : left + 2]
        if a.layout is not torch.strided or b.layout is not torch.strided:
            return None
        if not a.numel():
            return None
        for argument, x, w in (left + 1, a, b), (left, b.mT, a.mT):
            source = self._source_of(w, copy)
            if source is None or (matrices := _matrices_in(source, w)) is None:
                continue
            inputs = _by_matrix(matrices, x)
            is_whole = source is not copy and w.shape[-2] * w.shape[-1] == source.tensor.numel()
            return Use(source.weight, inputs, argument, is_whole and x is a and not call.kwargs)
        return None

    def _grouped_use(self, call: Call, copy: Source | None) -> Use | None:
        arguments: list[Any] = [*call.args, call.kwargs.get("offs"), None]
        x, w, offsets = arguments[:3]
        source = self._source_of(w, copy)
        if source is None or x.ndim != 2 or w.ndim != 3 or not torch.is_tensor(offsets):
            return None
        if (matrices := _matrices_in(source, w)) is None:
            return None
        groups = [x[start:stop] for start, stop in pairwise([0, *offsets.tolist()])]
        return Use(source.weight, list(zip(matrices, groups, strict=True)), 1, False)


def count_matrices(weight: Weight) -> int:
    return len(weight.tensor) if weight.tensor.ndim == 3 else 1
