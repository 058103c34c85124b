"""Times the CPU's GEMM with offsets beside the same without, and ggml's formats beside ggml.

    FPGEN_THREADS=1 python3 tests/baselines/offset_speed.py build/lib GGML_LIB

GGML_LIB holds a libggml-cpu.so that was built for this machine. The exit status is 1 if a result is
wrong.
"""

import argparse
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gemm_speed import INT8_ACTIVATIONS, ROTATED_BYTES, TURNS, Layer, format_of, in_turn, speedup
from ggml import Ggml
from library import Fpgen
from tables import judged, print_heading, print_row

UINT8 = {"kind": "int", "bits": 8, "signed": False}
OFFSET_TARGET = 0.9
ROWS_TIMED = 200


def uint8_by_32(**keys: object) -> str:
    return json.dumps({"kind": "scaled", "element": UINT8, "scale": "fp16", "block": 32, **keys})


class Pair(NamedTuple):
    spec: str
    baseline: str
    is_ggml: bool = False


PAIRS = {
    "q4_1": Pair("q4_1", "q4_0"),
    "uint4_group": Pair("uint4_group", "int4_group"),
    "uint8_offset": Pair(uint8_by_32(offset="fp16"), "q8_0"),
    "uint8_zero_point": Pair(uint8_by_32(zero_point=UINT8), "q8_0"),
    **{f"ggml_{name}": Pair(name, name, True) for name in ("q4_0", "q4_1", "iq4_nl", "q8_0")},
}
ACTIVATIONS = {"f32": None, "bf16": "bf16", "int8": INT8_ACTIVATIONS}


def pack_in_turns(layers: list[Layer], activations: str | None) -> None:
    """Some memory is slower than other memory, so each side takes its share of both."""
    fpgen = layers[0].fpgen
    handle = format_of(fpgen, activations) if activations else fpgen.f32
    for total_bytes in range(0, ROTATED_BYTES, layers[0].bytes):
        for layer in layers:
            layer.copies(handle, total_bytes)


def measure(ours: Layer, theirs: Layer | None, rows: int, activations: str | None) -> float:
    x = np.random.default_rng(1).standard_normal((rows, ours.b.rows), np.float32)
    if theirs:
        pack_in_turns([ours, theirs], activations)
    gemms = ours.gemms(x, activations)
    if theirs:
        baselines = [in_turn(theirs.gemms(x, activations), 1)]
    else:
        baselines = ours.baselines("ggml", x, 1)
    # The differences are small, so the turns are short and many.
    return speedup(in_turn(gemms, 1), baselines, 0, max(TURNS, ROWS_TIMED // rows))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fpgen_lib", type=Path)
    parser.add_argument("ggml_lib", type=Path)
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=PAIRS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 8, 256])
    parser.add_argument("--shape", nargs=2, type=int, default=[4096, 4096], metavar=("N", "K"))
    arguments = parser.parse_args()
    threads = int(os.environ.get("FPGEN_THREADS") or len(os.sched_getaffinity(0)))
    fpgen, ggml = Fpgen(arguments.fpgen_lib), Ggml(arguments.ggml_lib, threads)
    shape = tuple(arguments.shape)
    columns = [(rows, name) for rows in arguments.rows for name in ACTIVATIONS]
    print_heading("weights", "against", *(f"M = {rows}, {name}" for rows, name in columns))
    are_right = True
    for name in arguments.pairs:
        pair = PAIRS[name]
        with ExitStack() as stack:
            ours = Layer(stack, fpgen, ggml, pair.spec, shape)
            theirs = None if pair.is_ggml else Layer(stack, fpgen, ggml, pair.baseline, shape)
            ours.add_ggml_types([pair.baseline] if pair.is_ggml else [])
            ratios = [measure(ours, theirs, rows, ACTIVATIONS[each]) for rows, each in columns]
        is_right = ours.is_right and (theirs is None or theirs.is_right)
        print_row(
            name.removeprefix("ggml_") + " WRONG" * (not is_right),
            "ggml's " * pair.is_ggml + pair.baseline,
            *(judged(ratio, None if pair.is_ggml else OFFSET_TARGET) for ratio in ratios),
        )
        are_right &= is_right
    return int(not are_right)


if __name__ == "__main__":
    sys.exit(main())
