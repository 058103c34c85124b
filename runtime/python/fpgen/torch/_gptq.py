"""Quantises one matrix for the least error in its outputs. runtime/gptq/gptq.h has the method."""

from typing import NamedTuple

import torch

from fpgen import _native
from fpgen._casts import choose_scales, decode, encode
from fpgen._core._format import WHOLE, Format
from fpgen._core._operand import PackedOperand, part_layouts
from fpgen._packed import Packed, wrap
from fpgen._tensors._library import TORCH
from fpgen.torch._selection import Weight

_SWEEPS = 2  # of coordinate descent

# A block's scale can be searched after the feedback only if its columns are rounded together. For
# longer blocks, it is better to take all the columns by falling importance.
_MAX_RECHOSEN_BLOCK = 32

# With as few tokens as inputs, chance correlations in the Hessian are as strong as real ones.
_DAMPING_PER_INPUT, _MIN_DAMPING, _MAX_DAMPING = 0.5, 0.0125, 1.0
_SHARE_OF_MEAN = 0.2  # the rest of the damping is relative to each column, since a few are huge

# Much of the drift that a regression fits is chance, so it is heavily damped, and taken in part.
_RIDGE, _CORRECTION = 1.0, 0.5

_MAX_SHARING_ERROR, _SHARING_ROWS = 1.5, 64  # times the error under a weight's own tensor scale


class _Factors(NamedTuple):
    """The arrays of an fpg_gptq_problem, flat and on the CPU."""

    order: torch.Tensor
    pivots: torch.Tensor
    feedback: torch.Tensor
    descent: torch.Tensor


def _order(diagonal: torch.Tensor, block: int) -> torch.Tensor:
    """Takes the blocks by falling importance, and likewise the columns within each."""
    columns = diagonal.argsort(descending=True, stable=True)
    means = torch.stack([each.mean() for each in diagonal.split(block)]) if block > 1 else diagonal
    ranks = means.argsort(descending=True, stable=True).argsort()
    return columns[ranks[columns // block].argsort(stable=True)]


class Statistics:
    """The Hessian of a matrix's loss, which is the weighted mean of x^T x over its inputs x."""

    def __init__(self, hessian: torch.Tensor, tokens: int | None = None) -> None:
        self.hessian = hessian
        scarcity = _DAMPING_PER_INPUT * len(hessian) / tokens if tokens else 0
        self._damping = min(max(scarcity, _MIN_DAMPING), _MAX_DAMPING)
        self._unit = self.diagonal.mean()  # keeps the factors near 1
        self._factors: dict[int, _Factors] = {}
        self._ridge_factor: torch.Tensor | None = None

    @property
    def diagonal(self) -> torch.Tensor:
        return self.hessian.diagonal()

    def factors(self, block: int) -> _Factors:
        """For an order that keeps together the columns of each block of this length."""
        if block not in self._factors:
            self._factors[block] = self._factorise(_order(self.diagonal, block))
        return self._factors[block]

    def _damped(self, hessian: torch.Tensor, damping: float) -> torch.Tensor:
        """Scales and damps a copy of the Hessian in place, and returns its Cholesky factor."""
        diagonal = hessian.div_(self._unit).diagonal()
        step = damping * ((1 - _SHARE_OF_MEAN) * diagonal + _SHARE_OF_MEAN)
        while True:  # damping that keeps doubling makes any finite matrix positive definite
            diagonal += step
            lower: torch.Tensor
            lower, failure = torch.linalg.cholesky_ex(hessian)
            if not failure:
                return lower
            step *= 2

    def _factorise(self, order: torch.Tensor) -> _Factors:
        backward = order.flip(0)  # the first column to be rounded is the last pivot
        hessian = self.hessian[backward].index_select(1, backward)
        lower = self._damped(hessian, self._damping)
        pivots = lower.diagonal().flip(0).square()
        feedback = lower.div_(lower.diagonal().clone()).T.flip(0, 1).fill_diagonal_(0)
        descent = hessian.div_(hessian.diagonal().clone()[:, None]).flip(0, 1).fill_diagonal_(0)
        return _Factors(*(each.flatten().cpu() for each in (order, pivots, feedback, descent)))

    def correction(self, drift: torch.Tensor) -> torch.Tensor:
        """Returns the change to the weights that undoes some of a drift, by ridge regression."""
        if self._ridge_factor is None:
            self._ridge_factor = self._damped(self.hessian.clone(), _RIDGE)
        return torch.cholesky_solve(drift.T * (_CORRECTION / self._unit), self._ridge_factor).T


def rows_of_weight(weight: Weight) -> torch.Tensor:
    """Views a weight as matrices x outputs x inputs, in its own dtype."""
    tensor: torch.Tensor = weight.tensor.detach()
    rows = tensor.mT if weight.is_transposed else tensor
    return rows if rows.ndim == 3 else rows[None]


def tensor_scale_for(format: Format, tensors: list[torch.Tensor]) -> torch.Tensor | None:
    """Returns one tensor scale that suits all of these, if the format has one."""
    if not format._has_tensor_scale:
        return None
    ends = [float(end) for tensor in tensors if tensor.numel() for end in tensor.aminmax()]
    extremes = torch.tensor([min(ends, default=0), max(ends, default=0)], device="cpu").float()
    return choose_scales(extremes, format, scale_rule="search").tensor_scale


def _rechosen_block(format: Format) -> int:
    """Returns the length of a block if its scale is searched after the feedback, or else 1."""
    rows, columns = format._block
    is_short = format.scale is not None and columns != WHOLE and columns <= _MAX_RECHOSEN_BLOCK
    return columns if is_short and rows == 1 else 1


def _run(
    rows: torch.Tensor, format: Format, scale: torch.Tensor | None, factors: _Factors | None
) -> Packed[torch.Tensor]:
    layouts = part_layouts(TORCH, format, tuple(rows.shape))[:2]
    codes, scales = (*(torch.empty(s, dtype=t, device="cpu") for s, t in layouts), None)[:2]
    result = PackedOperand(codes, format, tuple(rows.shape), scales, scale)
    order, pivots, feedback, descent = factors or (None, None, None, None)
    rechooses = _rechosen_block(format) > 1
    _native.gptq(TORCH, rows, result, order, pivots, feedback, descent, _SWEEPS, rechooses)
    return wrap(result)


def solve(
    rows: torch.Tensor,
    format: Format,
    statistics: Statistics | None,
    drift: torch.Tensor | None = None,
    tensor_scale: torch.Tensor | None = None,
) -> Packed[torch.Tensor]:
    """Quantises outputs x inputs. Without statistics, it only searches for scales.

    `drift` is the mean of e^T x, where e is what earlier layers' errors take from the outputs.
    """
    if format.bits > 16:  # f32 arithmetic could not measure the errors
        return encode(rows, format, rounding="nearest_even")
    scale = tensor_scale_for(format, [rows]) if tensor_scale is None else tensor_scale.clone()
    if statistics is not None:
        block, wanted = _rechosen_block(format), rows.float()
        if drift is not None:
            wanted = wanted + statistics.correction(drift)
        packed = _run(wanted.cpu(), format, scale, statistics.factors(block))
        if decode(packed, rows.dtype).isfinite().all():  # feedback may overflow the dtype
            return packed.to(rows.device)
    return _run(rows.float().cpu(), format, scale, None).to(rows.device)


def shared_tensor_scale(
    format: Format, matrices: torch.Tensor, sharers: list[torch.Tensor]
) -> torch.Tensor | None:
    """Returns the sharers' tensor scale, unless its block scales cannot reach these matrices."""
    own, shared = tensor_scale_for(format, [matrices]), tensor_scale_for(format, sharers)
    if own is None or shared is None or own.equal(shared):
        return own
    rows = matrices[0, :: matrices.shape[1] // _SHARING_ROWS or 1].double()

    def error(scale: torch.Tensor) -> float:
        return float(rows.dist(decode(solve(rows, format, None, tensor_scale=scale))))

    return shared if error(shared) <= _MAX_SHARING_ERROR * error(own) else own
