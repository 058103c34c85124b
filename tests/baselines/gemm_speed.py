"""Times the CPU's weight-only GEMM beside ggml's and NumPy's.

    FPGEN_THREADS=1 OPENBLAS_NUM_THREADS=1 python3 tests/baselines/gemm_speed.py build/lib GGML_LIB

GGML_LIB holds a libggml-cpu.so that was built for this machine. Without those two variables, every
side takes all the cores. The exit status is 1 if a result is wrong.
"""

import argparse
import ctypes
import json
import os
import statistics
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ggml import DISTINCT_ROWS, Ggml
from library import Floats, Fpgen, GemmArgs, PlanInfo, Tensor, Work
from tables import bold_if, judged, print_heading, print_row, target_cell, times


def scaled(element: dict[str, object], scale: str, block: int) -> str:
    return json.dumps({"kind": "scaled", "element": element, "scale": scale, "block": block})


def integers(bits: int) -> dict[str, object]:
    return {"kind": "int", "bits": bits, "symmetric": True}


LOPSIDED = [-120, -92, -70, -52, -37, -24, -12, 0, 11, 22, 34, 47, 62, 79, 99, 120]

# Shipped names, and invented specs.
FORMATS = {
    "int3_by_32": scaled(integers(3), "fp16", 32),
    "mxfp4": None,
    "nvfp4": None,
    "nf4": None,
    "table4_by_32": scaled({"kind": "table", "values": LOPSIDED}, "fp16", 32),
    "int5_by_32": scaled(integers(5), "fp16", 32),
    "e2m2_by_24": scaled({"exponent_bits": 2, "mantissa_bits": 2, "nan": "none"}, "bf16", 24),
    "mxfp6_e2m3": None,
    "int6_by_32": scaled(integers(6), "fp16", 32),
    "mxfp8": None,
    "int8_by_32": scaled(integers(8), "fp16", 32),
    "bf16": None,
}
INT8_ACTIVATIONS = scaled(integers(8), "fp32", 32)
LOWEST_OVER_MEAN = 0.6  # the target for the slowest format
ROTATED_BYTES = 192 << 20
TURNS = 9
TURN_SECONDS = 0.015


class Column(NamedTuple):
    rows: int
    is_exact: bool
    baseline: str
    target: float | None


COLUMNS = (
    Column(1, True, "ggml", 0.9),
    Column(1, False, "ggml", 1.1),
    Column(1, False, "reading", None),
    Column(16, False, "ggml", 1.0),
    Column(256, False, "ggml", 1.0),
    Column(256, True, "NumPy", 0.9),
)


def in_turn(works: list[Work], calls: int) -> Work:
    """Each call of the result makes the next `calls` of these."""
    following = cycle(works)
    return lambda: [next(following)() for _ in range(calls)]


def speedup(ours: Work, baselines: list[Work], pause: float, count: int = TURNS) -> float:
    """The median over turns of the best baseline's time over ours. A pause lets threads go idle."""
    turns = []
    for _ in range(count + 1):
        taken = []
        for work in (ours, *baselines):
            time.sleep(pause)
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
        turns.append([each / taken[0] for each in taken[1:]])
    return float(min(statistics.median(ratios) for ratios in zip(*turns[1:], strict=True)))


def is_close(found: Floats, wanted: Floats, tolerance: float) -> bool:
    return bool(np.linalg.norm(found - wanted) < tolerance * np.linalg.norm(wanted))


def format_of(fpgen: Fpgen, spec: str) -> int | None:
    """From a shipped name, or from the text of a spec."""
    return fpgen.parse(spec) if spec.startswith("{") else fpgen.load(spec)


class Layer:
    """One format and shape, with enough copies of the weights on each side to pass the caches."""

    def __init__(
        self, stack: ExitStack, fpgen: Fpgen, ggml: Ggml, spec: str, shape: tuple[int, int]
    ) -> None:
        self.fpgen, self.ggml, self.stack = fpgen, ggml, stack
        self.values = np.random.default_rng(0).standard_normal(shape, np.float32)
        self.b = fpgen.matrix(format_of(fpgen, spec), *shape)
        self.tensor_scale = np.ones(1, np.float32)
        self.b.scale = self.tensor_scale.ctypes.data
        fpgen.cast(self.wrap(self.values), self.b)
        self.decoded = np.zeros_like(self.values)
        fpgen.cast(self.b, self.wrap(self.decoded))
        self.b.rows, self.b.columns, self.b.transposed = shape[1], shape[0], True
        self.bytes: int = self.b.array.nbytes + self.b.scale_words.nbytes
        self.bits = 8 * self.bytes / self.values.size
        self.theirs: list[list[int]] = []
        self.ours: dict[int | None, list[ctypes.c_void_p]] = {}
        self.is_right = True

    def add_ggml_types(self, types: list[str]) -> None:
        buffers = [
            self.ggml.weights(self.stack, self.values, each, buffer_type, ROTATED_BYTES)
            for each in types
            for buffer_type in self.ggml.buffer_types()
        ]
        self.theirs += [copies for copies in buffers if copies]

    def wrap(self, floats: Floats) -> Tensor:
        tensor = self.fpgen.row(floats, self.fpgen.f32, floats.shape[1])
        tensor.rows, tensor.row_stride = len(floats), floats.strides[0]
        return tensor

    def copies(self, activations: int | None, total_bytes: int) -> list[ctypes.c_void_p]:
        runtime, copies = self.fpgen.runtime, self.ours.setdefault(activations, [])
        while len(copies) * self.bytes < total_bytes:
            copies.append(ctypes.c_void_p())
            arguments = ctypes.byref(self.b), ctypes.c_void_p(activations), None
            self.fpgen.check(runtime.fpg_weights_pack(*arguments, ctypes.byref(copies[-1])))
            self.stack.callback(runtime.fpg_weights_destroy, copies[-1])
        return copies

    def gemms(self, x: Floats, activations: str | None) -> list[Work]:
        """One for each copy of the weights. Given activations, each casts x to them again."""
        fpgen, runtime = self.fpgen, self.fpgen.runtime
        y, rounded = np.zeros((len(x), len(self.values)), np.float32), x.copy()
        a = fpgen.matrix(format_of(fpgen, activations), *x.shape) if activations else self.wrap(x)
        quantise = fpgen.cast(self.wrap(x), a)
        fpgen.cast(a, self.wrap(rounded))
        d, plan, info = self.wrap(y), ctypes.c_void_p(), PlanInfo(ctypes.sizeof(PlanInfo))
        terms = {"size": ctypes.sizeof(GemmArgs), "a": ctypes.pointer(a), "d": ctypes.pointer(d)}
        runs = [GemmArgs(**terms, weights=copy) for copy in self.copies(a.format, ROTATED_BYTES)]
        fpgen.check(runtime.fpg_gemm_plan_create(ctypes.byref(runs[0]), None, ctypes.byref(plan)))
        self.stack.callback(runtime.fpg_gemm_plan_destroy, plan)
        runtime.fpg_gemm_plan_get_info(plan, ctypes.byref(info))
        workspace = np.zeros(info.workspace_bytes, np.uint8)
        for run in runs:
            run.workspace, run.workspace_bytes = workspace.ctypes.data, workspace.nbytes
            run.memory = workspace
        works = [partial(runtime.fpg_gemm_run, plan, ctypes.byref(run)) for run in runs]
        fpgen.check(works[0]())
        self.is_right &= is_close(y, rounded @ self.decoded.T, 1e-5)
        return [partial(in_order, quantise, work) if activations else work for work in works]

    def baselines(self, baseline: str, x: Floats, calls: int) -> list[Work]:
        if baseline == "reading":
            memory = np.ones((-(-ROTATED_BYTES // self.bytes), self.bytes // 4), np.int32)
            return [in_turn([copy.max for copy in memory], calls)]
        if baseline == "NumPy":
            y = np.zeros((len(x), len(self.values)), np.float32)
            copies = [self.decoded.copy() for _ in range(ROTATED_BYTES // self.decoded.nbytes)]
            return [in_turn([partial(np.matmul, x, each.T, y) for each in copies], calls)]
        works = []
        for weights in self.theirs:
            graphs, y = self.ggml.gemms(self.stack, x, weights, len(self.values), calls)
            self.is_right &= is_close(y[:, :DISTINCT_ROWS], x @ self.values[:DISTINCT_ROWS].T, 0.5)
            works.append(in_turn(graphs, 1))
        return works

    def measure(self, column: Column, threads: int) -> float:
        x = np.random.default_rng(1).standard_normal((column.rows, self.b.rows), np.float32)
        gemms = self.gemms(x, None if column.is_exact else INT8_ACTIVATIONS)
        start = time.perf_counter()
        gemms[-1]()
        calls = min(len(gemms), int(TURN_SECONDS / (time.perf_counter() - start)) + 1)
        baselines = self.baselines(column.baseline, x, calls)
        # OpenBLAS's threads spin for a while after a call.
        time.sleep(0.2 * (threads > 1))
        pause = 0.15 if threads > 1 and column.baseline == "NumPy" else 0
        return speedup(in_turn(gemms, calls), baselines, pause)


def in_order(first: Work, second: Work) -> None:
    first()
    second()


def print_summary(columns: list[Column], rows: list[list[float]]) -> None:
    means = [statistics.geometric_mean(ratios) for ratios in zip(*rows, strict=True)]
    lowest = [min(ratios) / mean for *ratios, mean in zip(*rows, means, strict=True)]
    targets = [each.target for each in columns]
    print_row("geometric mean", "", "", *map(judged, means, targets))
    print_row("its target", "", "", *map(target_cell, targets))
    shares = [bold_if(each < LOWEST_OVER_MEAN, f"{each:.2f}") for each in lowest]
    print_row("lowest over the mean", "", "", *shares)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fpgen_lib", type=Path)
    parser.add_argument("ggml_lib", type=Path)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 16, 256])
    parser.add_argument("--shape", nargs=2, type=int, default=[4096, 4096], metavar=("N", "K"))
    arguments = parser.parse_args()
    threads = int(os.environ.get("FPGEN_THREADS") or len(os.sched_getaffinity(0)))
    fpgen, ggml = Fpgen(arguments.fpgen_lib), Ggml(arguments.ggml_lib, threads)
    columns = [
        each
        for each in COLUMNS
        if each.rows in arguments.rows and (threads == 1 or each.baseline != "reading")
    ]
    are_right = True
    titles = [f"M = {c.rows}, {'f32' if c.is_exact else 'int8'}, of {c.baseline}" for c in columns]
    print_heading("format", "bits", "ggml's types", *titles)
    rows = []
    for name in arguments.formats:
        with ExitStack() as stack:
            layer = Layer(stack, fpgen, ggml, FORMATS[name] or name, tuple(arguments.shape))
            types = ggml.nearest_types(layer.bits, arguments.shape[1])
            layer.add_ggml_types(types)
            rows.append([layer.measure(column, threads) for column in columns])
        title = name + " WRONG" * (not layer.is_right)
        print_row(title, f"{layer.bits:.3g}", ", ".join(types), *map(times, rows[-1]))
        are_right &= layer.is_right
    print_summary(columns, rows)
    return int(not are_right)


if __name__ == "__main__":
    sys.exit(main())
