"""Measures a model in each format, and each quantised copy of it."""

import argparse
import functools
import math
import sys
from pydoc_data.topics import topics
from typing import Any

import fpgen.torch
from fpgen._command import _inputs
from fpgen._command._quality import Reference, sharing_copy
from fpgen._command._sizes import packed_layers, size_of
from fpgen.torch._fit_formats import check_bits
from fpgen.torch._models import weights_to_pack

USUAL_FORMATS = ["fp8_row", "mxfp6_e2m3", "iq4_nl", "nvfp4", "mxfp4"]
WINDOW = 1024
DEFAULT_TEXT = "\n".join(topics.values())

Size = tuple[int, int]  # of the selected layers, in bytes and in elements


def _folder_and_size(argument: str) -> tuple[str, Size]:
    """The command passes a folder as BYTES:ELEMENTS:PATH."""
    size, elements, folder = argument.split(":", 2)
    return folder, (int(size), int(elements))


def _show_progress(name: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"\r{name}: window {done + 1} of {total}\033[K", end="", file=sys.stderr, flush=True)


class _Evaluation:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.folder, self.size = _folder_and_size(arguments.model)
        self.device = _inputs.device_named(arguments.device)
        text = _inputs.read_text(arguments.text) if arguments.text else DEFAULT_TEXT
        self.model = self.load(self.folder)
        windows = _inputs.windows_of(text, self.folder, self.model, arguments.windows, WINDOW)
        self.reference = Reference(self.model, windows)
        self.batches = _inputs.calibration_from(arguments.calibration, self.folder, self.model)
        self.results: list[dict[str, Any]] = []

    def load(self, folder: str) -> Any:
        model = _inputs.load_model(folder, self.arguments.dtype, self.device)
        if not _inputs.is_causal(model):
            raise ValueError(
                f"{folder} holds a {type(model).__name__}, and only a causal language model has a "
                "perplexity; `fpgen analyze` measures the error in any model's weights"
            )
        return model

    def measure(self, name: str, method: str | None, model: Any, size: Size) -> None:
        quality = self.reference.compare(model, functools.partial(_show_progress, name))
        original = float(self.results[0]["perplexity"]) if self.results else quality.perplexity
        figures = {
            "bits": 8 * size[0] / size[1] if size[1] else math.nan,
            "bytes": size[0],
            "rise_percent": 100 * (quality.perplexity / original - 1),
            **quality._asdict(),
        }
        # JSON has no number that is not finite, and the command's tables take a word for one.
        cells = {key: x if math.isfinite(x) else str(x) for key, x in figures.items()}
        self.results.append({"name": name, "method": method, **cells})
        clear = "\r\033[K" if sys.stderr.isatty() else ""
        print(f"{clear}{name}: perplexity {quality.perplexity:.3f}", file=sys.stderr)

    def add_folder(self, argument: str) -> None:
        folder, size = _folder_and_size(argument)
        self.measure(folder, "as saved", self.load(folder), size)

    def add_packed(self, format: fpgen.Format | None, bits: float | None) -> None:
        model = sharing_copy(self.model)
        layers = {"exclude": self.arguments.exclude, "include": self.arguments.include}
        if format and not self.arguments.calibrate:
            method = "nearest"
            fpgen.torch.pack_linears(model, format, **layers)
        else:
            method = "calibrated"
            self.batches = self.batches or fpgen.torch.sample_calibration(self.model)
            fpgen.torch.quantize(model, format, bits, self.batches, **layers)
        name = format.name if format else f"fitted to {bits:g}"
        self.measure(name, method, model, size_of(packed_layers(model)))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    evaluation = _Evaluation(arguments)
    is_packed = bool(packed_layers(evaluation.model))
    usual = [] if is_packed else [("format", name) for name in USUAL_FORMATS]
    variants = arguments.variants or usual
    if is_packed and any(kind != "folder" for kind, _ in variants):
        raise ValueError(
            f"{evaluation.folder} is already quantised; name the original first, and then this one"
        )
    for bits in (float(value) for kind, value in variants if kind == "bits"):
        # Too few bits are refused now, and not after the other variants have taken minutes.
        weights = weights_to_pack(evaluation.model, arguments.exclude, arguments.include)
        check_bits(evaluation.model, weights, bits)
    evaluation.measure("original", None, evaluation.model, evaluation.size)
    for kind, value in variants:
        if kind == "folder":
            evaluation.add_folder(value)
        elif kind == "format":
            evaluation.add_packed(fpgen.Format(value), None)
        else:
            evaluation.add_packed(None, float(value))
    return {"tokens": evaluation.reference.tokens, "results": evaluation.results}
