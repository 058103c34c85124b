"""quantize, which packs a model with calibration."""

import contextlib
from typing import Any, TypeVar

import torch

from fpgen._casts import decode
from fpgen._core._format import Format, FormatLike, as_format
from fpgen.torch._batches import Batch, Calibration, read_batches
from fpgen.torch._calibration import Layer, calibrate
from fpgen.torch._fit_formats import check_bits, fit_formats
from fpgen.torch._gptq import rows_of_weight, shared_tensor_scale, solve, tensor_scale_for
from fpgen.torch._matrices import Matrices
from fpgen.torch._models import install_all, parts_in_files, weights_to_pack
from fpgen.torch._packing import check_range, layer_options
from fpgen.torch._progress import Progress, as_progress
from fpgen.torch._sampling import sample_calibration
from fpgen.torch._selection import Patterns, Weight, unwrapped
from fpgen.torch._snapshot import all_or_nothing, in_eval_mode
from fpgen.torch._specs import Folder, check_folder, specs_written

Model = TypeVar("Model", bound=torch.nn.Module)


def _check_values(weight: Weight) -> None:
    if weight.tensor.is_meta:
        raise ValueError(f"`{weight.name}` is on the meta device; load the model's weights first")
    if not weight.tensor.detach().isfinite().all():
        raise ValueError(f"`{weight.name}` holds NaN or Inf, so it cannot be calibrated")


def _solve_layer(layer: Layer, formats: dict[str, Format], parts: int | None) -> Matrices:
    """Servers fuse the layers that have the same input, so those share a tensor scale.

    So does a stack, unless its files hold it in `parts`, each with a scale of its own.
    """
    weight, format = layer.weight, formats[layer.weight.name]
    fused = [rows_of_weight(w) for w in layer.siblings if formats[w.name] == format]
    scale = shared_tensor_scale(format, rows_of_weight(weight), fused)
    stack = []
    for rows in rows_of_weight(weight):
        statistics = layer.statistics.pop(0)  # frees each expert's factors in turn
        scale = scale if parts is None else tensor_scale_for(format, [rows])
        pieces = rows.chunk(parts or 1)
        stack.append(tuple(solve(p, format, statistics, layer.drift, scale) for p in pieces))
    return Matrices(tuple(stack), weight.tensor.ndim == 3, weight.is_transposed)


def _solve_all(
    model: torch.nn.Module,
    weights: list[Weight],
    formats: dict[str, Format],
    batches: list[Batch],
    progress: Progress,
    may_be_fused: bool,
) -> list[Matrices]:
    solved: dict[str, Matrices] = {}

    def visit(layer: Layer) -> torch.Tensor | None:
        if not may_be_fused:  # a shared tensor scale would cost the block scales some range
            layer = layer._replace(siblings=[layer.weight])
        matrices = _solve_layer(layer, formats, parts_in_files(model, layer.weight))
        solved[layer.weight.name] = matrices
        progress("quantising weights", len(solved), len(weights))
        packed: Any = matrices.parts[0]
        return None if matrices.is_stack else decode(packed, layer.weight.tensor.dtype)

    progress("quantising weights", 0, len(weights))
    calibrate(model, weights, batches, visit, finds_drift=True)
    return [solved[weight.name] for weight in weights]


def quantize(
    model: Model,
    format: FormatLike | None = None,
    bits: float | None = None,
    calibration: Calibration | None = None,
    *,
    exclude: Patterns = (),
    include: Patterns = (),
    specs: Folder | None = None,
    progress: bool | Progress = True,
    activations: FormatLike | None = None,
    may_round: bool = False,
    low_latency: bool = False,
    batch_invariant: bool = False,
) -> Model:
    """Packs a model in place as `pack_linears` does, but for the least error in its outputs.

        quantize(model, "nvfp4")                      # a causal language model needs no data
        quantize(model, "q4_1", calibration=batches)  # any other module
        quantize(model, bits=4.5, specs="formats")    # it finds a format for each layer

    `bits` limits the average over the packed weights, scales included. `specs` is a folder, which
    gets NAME.yaml for each format that is used.

    A batch is a tensor, a tuple of arguments or a dict of keywords. `progress` prints to stderr, or
    is a function of a label, the steps done and their total. If the call raises an error or is
    interrupted, the model is unchanged.
    """
    if (format is None) == (bits is None):
        raise TypeError("quantize takes either a `format` or `bits`")
    options = layer_options(activations, may_round, low_latency, batch_invariant)
    weights = weights_to_pack(model, exclude, include)
    inner, report = unwrapped(model), as_progress(progress)
    given = None if format is None else as_format(format)
    for weight in weights:
        _check_values(weight)
        if given:
            check_range(weight.name, weight.tensor.detach(), given)
    if bits is not None:
        check_bits(inner, weights, bits)
    if specs is not None:
        check_folder(specs, given)

    def solve_all() -> list[Matrices]:
        data = sample_calibration(inner, progress=report) if calibration is None else calibration
        batches = read_batches(inner, data)
        formats = {weight.name: given for weight in weights if given}
        if bits is not None:
            formats = fit_formats(inner, weights, batches, bits, report)
        return _solve_all(inner, weights, formats, batches, report, may_be_fused=bits is None)

    def install(solved: list[Matrices]) -> None:
        used = [matrices.parts[0].format for matrices in solved]
        with contextlib.nullcontext() if specs is None else specs_written(specs, used):
            install_all(model, weights, solved, options)

    all_or_nothing(model, lambda: install(in_eval_mode(inner, solve_all)))
    return model
