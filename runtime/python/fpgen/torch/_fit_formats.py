"""Finds a format for each weight of a model, within an average number of bits.

1. fit a table of each width to sampled blocks         _fit_tables
2. quantise a few rows of each weight in each format   _fit_candidates, _fit_errors
3. estimate what those errors do to the model's loss   _fit_sensitivity
4. solve a knapsack                                    _fit_allocation
"""

import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from fpgen._core._format import Format
from fpgen.torch._batches import Batch
from fpgen.torch._calibration import Layer, calibrate
from fpgen.torch._fit_allocation import Floats, allocate
from fpgen.torch._fit_candidates import (
    BYTE_SCALES,
    MAX_TABLE_WIDTH,
    Candidate,
    Extent,
    budget_for,
    candidates_for,
)
from fpgen.torch._fit_errors import Errors, measure, samples_of
from fpgen.torch._fit_sensitivity import estimate_losses
from fpgen.torch._fit_tables import BLOCK, Blocks, fit_table, sample_blocks
from fpgen.torch._gptq import rows_of_weight
from fpgen.torch._models import parts_in_files
from fpgen.torch._progress import Progress
from fpgen.torch._selection import Weight
from fpgen.torch._wrappers import find_instances

_TABLE_BLOCKS = 4096
_TABLE_TOKENS, _ERROR_TOKENS, _GRADIENT_TOKENS = 256, 4096, 2048
_MAX_SEQUENCE = 512  # a backward pass holds every layer's activations
_TEXT_ARGUMENTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids", "labels"}


def _extent_of(model: torch.nn.Module, weight: Weight) -> Extent:
    matrices, rows, columns = rows_of_weight(weight).shape
    return Extent(matrices * rows, columns, matrices * (parts_in_files(model, weight) or 1))


def _extents(model: torch.nn.Module, weights: list[Weight]) -> list[Extent]:
    return [_extent_of(model, weight) for weight in weights if weight.tensor.numel()]


def check_bits(model: torch.nn.Module, weights: list[Weight], bits: float) -> None:
    budget_for(_extents(model, weights), bits)


def _sequences(batch: Batch) -> Iterator[tuple[Batch, int]]:
    """Yields each sequence of a batch of text, or else the whole batch, with its tokens."""
    tensors = {name: t for name, t in batch.kwargs.items() if isinstance(t, torch.Tensor)}
    shapes = {tensor.shape for tensor in tensors.values()}
    is_text = not batch.args and tensors.keys() <= _TEXT_ARGUMENTS and len(shapes) == 1
    if not is_text or len(shape := shapes.pop()) != 2:
        inputs = find_instances(torch.Tensor, tuple(batch))[:1]
        counts = [t.shape[:-1].numel() if t.is_floating_point() else t.numel() for t in inputs]
        yield batch, sum(counts)
        return
    for row in range(shape[0]):
        cut = {name: tensor[row : row + 1, :_MAX_SEQUENCE] for name, tensor in tensors.items()}
        yield Batch((), batch.kwargs | cut), min(shape[1], _MAX_SEQUENCE)


def _take(sequences: Sequence[tuple[Batch, int]], first: int, tokens: int) -> list[Batch]:
    """Takes about this many tokens from the `first` on, or from earlier if there are too few."""
    ends = list(itertools.accumulate(count for _, count in sequences))
    first = max(min(first, ends[-1] - tokens), 0)
    pairs = zip(sequences, ends, strict=True)
    taken = [batch for (batch, count), end in pairs if end > first and end - count < first + tokens]
    return taken or [batch for batch, _ in sequences]


def _fit_tables(
    model: torch.nn.Module, weights: list[Weight], batches: list[Batch], widths: set[int]
) -> dict[int, list[int]]:
    if not widths:
        return {}
    total = sum(weight.tensor.numel() for weight in weights)
    blocks: list[Blocks] = []

    def visit(layer: Layer) -> None:
        samples = samples_of(rows_of_weight(layer.weight), layer.statistics)
        count = -(-_TABLE_BLOCKS * layer.weight.tensor.numel() // (total * len(samples)))
        for each in samples:
            rows = each.normalised(each.rows).cpu()
            importance = each.statistics.diagonal if each.statistics else torch.ones_like(rows[0])
            blocks.append(sample_blocks(rows, importance.cpu(), count))

    calibrate(model, weights, batches, visit)
    return {width: fit_table(blocks, width) for width in widths}


def _measure_errors(
    model: torch.nn.Module,
    weights: list[Weight],
    batches: list[Batch],
    formats: Mapping[Candidate, Format],
    bits: float,
    progress: Progress,
) -> list[Errors]:
    usual = [each for each in formats if (each.block, each.scale) == (BLOCK, BYTE_SCALES[0])]
    reference = min(usual, key=lambda each: abs(each.width + 8 / BLOCK - bits))
    errors: dict[str, Errors] = {}

    def visit(layer: Layer) -> None:
        samples = samples_of(rows_of_weight(layer.weight), layer.statistics)
        errors[layer.weight.name] = measure(samples, formats, reference)
        progress("trying formats", len(errors), len(weights))

    calibrate(model, weights, batches, visit)
    return [errors[weight.name] for weight in weights]


def _filled(losses: list[float | None], counts: list[int]) -> list[float]:
    """A weight that calibration did not reach may matter for other inputs, so counts as typical."""
    pairs = list(zip(losses, counts, strict=True))
    typical = statistics.median([loss / count for loss, count in pairs if loss] or [1])
    return [loss or typical * count for loss, count in pairs]


def _losses(
    model: torch.nn.Module,
    weights: list[Weight],
    sequences: list[tuple[Batch, int]],
    formats: Mapping[Candidate, Format],
    bits: float,
    progress: Progress,
) -> Floats:
    """Predicts the model's loss, in a row for each weight and a column for each format."""
    for_errors = _take(sequences, 0, _ERROR_TOKENS)
    errors = _measure_errors(model, weights, for_errors, formats, bits, progress)
    # Error feedback from few tokens looks too good on those tokens, and too poor on others. So the
    # gradients are taken on half of each.
    for_gradients = _take(sequences, _ERROR_TOKENS - _GRADIENT_TOKENS // 2, _GRADIENT_TOKENS)
    found = estimate_losses(model, weights, [e.probes for e in errors], for_gradients, progress)
    at_reference = _filled(found, [weight.tensor.numel() for weight in weights])
    pairs = zip(at_reference, errors, strict=True)
    return np.array([[loss * each.relative[c] for c in formats] for loss, each in pairs])


def fit_formats(
    model: torch.nn.Module,
    weights: list[Weight],
    batches: list[Batch],
    bits: float,
    progress: Progress,
) -> dict[str, Format]:
    """Maps each weight's name to its format. The model does not change."""
    half = "fp16" if all(w.tensor.dtype == torch.float16 for w in weights) else "bf16"
    found = {w.name: Format(half) for w in weights if not w.tensor.numel()}  # they take no byte
    weights, extents = [w for w in weights if w.name not in found], _extents(model, weights)
    if not weights:
        return found
    candidates = candidates_for(extents, bits, half)
    sequences = [sequence for batch in batches for sequence in _sequences(batch)]
    widths = {each.width for each in candidates if each.width <= MAX_TABLE_WIDTH}
    tables = _fit_tables(model, weights, _take(sequences, 0, _TABLE_TOKENS), widths)
    formats = {each: each.format(tables) for each in candidates}
    losses = _losses(model, weights, sequences, formats, bits, progress)
    sizes = np.array([[each.bytes_of(extent) for each in candidates] for extent in extents])
    choices = allocate(losses, sizes, budget_for(extents, bits))
    return found | {w.name: formats[candidates[c]] for w, c in zip(weights, choices, strict=True)}
