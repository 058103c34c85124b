"""Times fpgen's CPU quantisers beside ggml's, on one thread, and compares their errors.

    python3 tests/baselines/quantise_speed.py build/lib GGML_LIB

GGML_LIB is the folder of libggml-cpu.so. The weights are Gaussian. With importances, which are
log-normal, the signal and the error are both weighted by them.
"""

import argparse
import ctypes
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ggml import Ggml
from library import CastOptions, Floats, Fpgen, Work
from tables import judged, print_heading, print_row, target_cell
from timing import median_seconds

SHAPE = (32, 2048)
SEARCH = 7  # FPG_SCALE_SEARCH


class Case(NamedTuple):
    name: str  # both libraries know it
    searches: bool
    is_weighted: bool  # ggml searches whenever it has importances
    target: float | None


CASES = (
    Case("iq4_nl", True, False, 1),
    Case("iq4_nl", True, True, 1),
    Case("q4_0", True, True, None),
    Case("q4_1", True, True, None),
    Case("q4_0", False, False, None),
    Case("q4_1", False, False, None),
    Case("q8_0", False, False, None),
)


def fpgen_quantiser(
    fpgen: Fpgen, case: Case, values: Floats, importance: int | None
) -> tuple[Work, Floats]:
    """What quantises the values, and the values that come back."""
    source, result = (fpgen.matrix(fpgen.f32, *SHAPE) for _ in range(2))
    source.array.view(np.float32)[:] = values.ravel()
    packed = fpgen.matrix(fpgen.load(case.name), *SHAPE)
    rule = SEARCH if case.searches else 0
    options = CastOptions(size=ctypes.sizeof(CastOptions), scale_rule=rule, importance=importance)
    work = fpgen.cast(source, packed, options)
    fpgen.cast(packed, result)
    return work, result.array.view(np.float32).reshape(SHAPE)


def ggml_quantiser(
    ggml: Ggml, case: Case, values: Floats, importance: int | None
) -> tuple[Work, Floats]:
    kind = ggml.types[case.name]
    packed = np.zeros(SHAPE[0] * ggml.row_size(kind, SHAPE[1]), np.uint8)
    work = partial(ggml.quantize_chunk, kind, values.ctypes, packed.ctypes, 0, *SHAPE, importance)
    work()
    result = np.zeros(SHAPE, np.float32)
    dequantise = ggml.library[f"dequantize_row_{case.name}"]
    dequantise(packed.ctypes, result.ctypes, ctypes.c_int64(result.size))
    return work, result


def compare(fpgen: Fpgen, ggml: Ggml, case: Case) -> None:
    rng = np.random.default_rng(1)
    values = 0.05 * rng.standard_normal(SHAPE, np.float32)
    weights = np.exp(case.is_weighted * rng.standard_normal(SHAPE[1], np.float32))
    importance = weights.ctypes.data if case.is_weighted else None
    sides = (
        fpgen_quantiser(fpgen, case, values, importance),
        ggml_quantiser(ggml, case, values, importance),
    )
    ours, theirs = median_seconds([work for work, _ in sides], calls=1 if case.searches else 20)
    signal = np.sum(weights * values**2)
    ratios = [signal / np.sum(weights * (values - result) ** 2) for _, result in sides]
    print_row(
        case.name,
        ("search" if case.searches else "amax") + (", importances" if case.is_weighted else ""),
        f"{ours / values.size * 1e9:.2f}",
        target_cell(case.target),
        judged(theirs / ours, case.target),
        *(f"{10 * np.log10(ratio):.2f}" for ratio in ratios),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where libfpgen.so and libfpgen_spec.so are")
    parser.add_argument("ggml", type=Path, help="where libggml-cpu.so is")
    arguments = parser.parse_args()
    os.environ["FPGEN_THREADS"] = "1"
    fpgen, ggml = Fpgen(arguments.folder.resolve()), Ggml(arguments.ggml.resolve(), threads=1)
    print_heading("format", "rule", "ns an element", "target", "speed, of ggml", "dB", "ggml's dB")
    for case in CASES:
        compare(fpgen, ggml, case)


if __name__ == "__main__":
    main()
