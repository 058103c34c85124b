"""What quantisation costs a language model: fpgen's methods beside ggml's quantiser.

    model_quality.py GGML_LIB MODEL OTHER_TEXT WINDOWS OTHER_WINDOWS ROW...

A ROW is `nearest:FORMAT`, `calibrated:FORMAT`, `bits:B` or `ggml:TYPE`. Every row has the same
layers, and ggml's importance matrix comes from the batches on which fpgen calibrates. The time
of a `calibrated` or `bits` row includes the sampling of those batches, as a user's would.
"""

import functools
import sys
import time
from ctypes import c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fpgen.torch
from fpgen._command import _inputs
from fpgen._command._download import download
from fpgen._command._evaluate import DEFAULT_TEXT, WINDOW
from fpgen._command._quality import Quality, Reference, sharing_copy
from fpgen._command._sizes import packed_layers, size_of
from fpgen.torch._selection import select_weights
from ggml import Ggml
from tables import print_heading, print_row


class Methods:
    def __init__(self, model: Any, ggml: Ggml) -> None:
        self.model, self.ggml = model, ggml
        started = time.process_time()
        self.batches = fpgen.torch.sample_calibration(model, progress=False)
        self.sampling_seconds = time.process_time() - started

    @functools.cached_property
    @torch.no_grad()
    def importance(self) -> dict[str, torch.Tensor]:
        """Each input's mean square, as llama.cpp's imatrix tool collects it."""
        sums: dict[str, torch.Tensor] = {}

        def add(name: str, _: object, inputs: tuple[torch.Tensor]) -> None:
            sums[name] = sums.get(name, 0) + inputs[0].flatten(0, -2).square().sum(0)

        model = sharing_copy(self.model)
        for weight in select_weights(model, (), ()):
            weight.owners[0][0].register_forward_pre_hook(functools.partial(add, weight.name))
        for batch in self.batches:
            model.base_model(batch, use_cache=False)
        tokens = sum(batch.numel() for batch in self.batches)
        return {name: total / tokens for name, total in sums.items()}

    def through_ggml(self, name: str, matrix: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        values, kind = matrix.contiguous(), self.ggml.types[name]
        rows, depth = values.shape
        if depth % self.ggml.blck_size(kind):
            sys.exit(f"rows of {depth} do not fit the blocks of {name}")
        stored = np.zeros((rows, self.ggml.row_size(kind, depth)), np.uint8)
        address = stored.ctypes.data
        self.ggml.quantize_chunk(
            kind, values.data_ptr(), address, 0, rows, depth, weights.data_ptr()
        )
        decoded = torch.empty_like(values)
        decode = self.ggml.library[f"dequantize_row_{name}"]
        decode(c_void_p(address), c_void_p(decoded.data_ptr()), c_int64(decoded.numel()))
        return decoded

    def apply(self, method: str, target: str) -> tuple[Any, float, str]:
        """Returns a quantised copy, its bits for each weight, and the time that fpgen took."""
        model = sharing_copy(self.model)
        if method == "ggml":
            for weight in select_weights(model, (), ()):
                matrix = weight.tensor.T if weight.is_transposed else weight.tensor
                decoded = self.through_ggml(target, matrix, self.importance[weight.name])
                weight.tensor.data = decoded.T if weight.is_transposed else decoded
            return model, self.ggml.bits(target), ""
        started = time.process_time()
        if method == "nearest":
            fpgen.torch.pack_linears(model, target)
        else:
            format, bits = (None, float(target)) if method == "bits" else (target, None)
            fpgen.torch.quantize(model, format, bits, self.batches, progress=False)
            started -= self.sampling_seconds
        seconds = time.process_time() - started
        size, elements = size_of(packed_layers(model))
        return model, 8 * size / elements, f"{seconds:.0f} s" if method != "nearest" else ""


def label(method: str, target: str) -> str:
    labels = {
        "nearest": f"{target}, nearest",
        "calibrated": f"{target}, `quantize`",
        "bits": f"`quantize(bits={target})`",
        "ggml": f"ggml's {target.upper()}",
    }
    return labels[method]


def measure(references: list[Reference], model: Any) -> list[Quality]:
    return [reference.compare(model, lambda *_: None) for reference in references]


def main() -> None:
    library, name, other, windows, other_windows, *rows = sys.argv[1:]
    folder = name if Path(name).is_dir() else download(name)
    model = _inputs.load_model(folder, "float32", torch.device("cpu"))
    references = [
        Reference(model, _inputs.windows_of(text, folder, model, int(count), WINDOW))
        for text, count in ((DEFAULT_TEXT, windows), (_inputs.read_text(other), other_windows))
    ]
    methods = Methods(model, Ggml(Path(library), 1))
    originals = measure(references, model)
    print_heading("weights", "bits", "perplexity", "KL", "news: perplexity", "KL", "CPU time")
    print_row("original", "", *(c for q in originals for c in (f"{q.perplexity:.2f}", "")), "")
    for row in rows:
        method, target = row.split(":")
        copy, bits, seconds = methods.apply(method, target)
        cells = []
        for found, original in zip(measure(references, copy), originals, strict=True):
            rise = found.perplexity / original.perplexity - 1
            cells += [f"{rise:+.1%}", f"{found.kl_divergence:.3f}"]
        print_row(label(method, target), f"{bits:.2f}", *cells, seconds)


if __name__ == "__main__":
    main()
