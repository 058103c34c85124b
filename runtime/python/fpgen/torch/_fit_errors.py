"""Measures the error that each candidate format leaves in a weight, by quantising a few rows."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from fpgen._casts import decode
from fpgen._core._format import Format
from fpgen.torch._fit_candidates import BYTE_SCALES, Candidate
from fpgen.torch._gptq import Statistics, solve, tensor_scale_for

_ROWS = 64  # GPTQ rounds this many together
_ROWS_IN_F64 = 512
_MATRICES = 4  # of a stack of experts
_MIN_NORM = 0.1  # of the rows' RMS norm, so that a dead row's errors do not count as large


class Errors(NamedTuple):
    relative: dict[Candidate, float]  # the squared error in the outputs, over the reference's
    probes: torch.Tensor  # rows of the reference's errors, each over its row's norm


def _evenly(count: int, total: int) -> list[int]:
    count = min(count, total)
    return [(2 * index + 1) * total // (2 * count) for index in range(count)]


def row_norms(matrices: torch.Tensor) -> torch.Tensor:
    """A row's errors are about proportional to this. It is zero only in a matrix of zeros."""
    pieces = (piece for matrix in matrices for piece in matrix.split(_ROWS_IN_F64))
    squares = torch.cat([p.double().square().sum(-1) for p in pieces]).view(matrices.shape[:2])
    return (squares + _MIN_NORM**2 * squares.mean(-1, keepdim=True)).sqrt()


class Sample:
    """Some rows of one matrix."""

    def __init__(
        self, matrix: torch.Tensor, statistics: Statistics | None, extremes: torch.Tensor
    ) -> None:
        norms = row_norms(matrix[None])[0]
        generator = torch.Generator().manual_seed(0)
        shuffled = torch.randperm(len(matrix), generator=generator, device="cpu")
        taken = shuffled[:_ROWS].to(matrix.device)
        self.rows, self.statistics = matrix[taken].float(), statistics
        self._norms = norms[taken, None].where(norms.any(), torch.inf)
        self._extremes = extremes  # of the whole weight, which decide its tensor scale

    def normalised(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows / self._norms).float()

    def errors(self, format: Format) -> torch.Tensor:
        scale = tensor_scale_for(format, [self._extremes])
        packed = solve(self.rows, format, self.statistics, tensor_scale=scale)
        return self.normalised(decode(packed).double() - self.rows)

    def output_error(self, errors: torch.Tensor) -> float:
        if self.statistics is None:
            return float(errors.square().sum())
        hessian, errors = self.statistics.hessian, errors.to(self.statistics.hessian.device)
        return max(float(((errors @ hessian).double() * errors).sum()), 0)


def samples_of(matrices: torch.Tensor, statistics: Sequence[Statistics | None]) -> list[Sample]:
    """Prefers the matrices that calibration reached."""
    indices = [i for i, each in enumerate(statistics) if each is not None] or range(len(matrices))
    taken = [indices[position] for position in _evenly(_MATRICES, len(indices))]
    extremes = torch.stack(matrices.aminmax())
    return [Sample(matrices[index], statistics[index], extremes) for index in taken]


def _steps_to(candidate: Candidate, reference: Candidate) -> list[Candidate]:
    """Returns formats that each differ from the reference in one of the ways that this one does."""
    if candidate.block is None:
        return [candidate]
    steps = [reference._replace(width=candidate.width)]
    if candidate.scale not in BYTE_SCALES:
        return [*steps, candidate._replace(width=reference.width)]
    return [
        *steps,
        reference._replace(block=candidate.block),
        reference._replace(scale=candidate.scale),
    ]


def measure(
    samples: list[Sample], formats: Mapping[Candidate, Format], reference: Candidate
) -> Errors:
    """The width, the block and the scale each change the error by a nearly independent factor.

    So only the formats that differ from the reference in one of them are tried.
    """

    @functools.cache
    def errors_in(candidate: Candidate) -> list[torch.Tensor]:
        return [each.errors(formats[candidate]) for each in samples]

    @functools.cache
    def output_error(candidate: Candidate) -> float:
        return sum(map(Sample.output_error, samples, errors_in(candidate)))

    reference = min((reference._replace(scale=scale) for scale in BYTE_SCALES), key=output_error)
    steps = {each: _steps_to(each, reference) for each in formats}
    # If the reference is exact, the others' errors are still measured against something.
    floor = 2**-40 * max(output_error(step) for each in steps.values() for step in each) or 1
    unit = output_error(reference) + floor
    relative = {
        candidate: math.prod((output_error(step) + floor) / unit for step in each)
        for candidate, each in steps.items()
    }
    return Errors(relative, torch.cat(errors_in(reference)))
