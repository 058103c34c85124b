"""The C loops of GPTQ, against the paper's algorithm in NumPy's doubles."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import fpgen
from fpgen.torch import _gptq
from fpgen.torch._gptq import Statistics, solve
from support import INVENTED, SHIPPED, normal

ROWS, COLUMNS = 70, 150  # both end inside a tile, a panel and a block
UINT4 = {"kind": "int", "bits": 4, "signed": False}


def scaled(element="int4", scale="fp16", **keys):
    return fpgen.Format(kind="scaled", element=element, scale=scale, **keys)


FORMATS = {name: fpgen.Format(name) for name in ("nvfp4", "q4_1", "uint4_group", "iq4_nl")} | {
    "invented": INVENTED,
    "unscaled": fpgen.Format("e4m3"),
    "tall": scaled(block=[24, 20]),
    "row": scaled(block="row"),
    "tensor": scaled(block="tensor"),
    "offset_under_tensor_scale": scaled(UINT4, "e4m3", block=8, offset="e4m3", tensor_scale=True),
}


def problem(seed=0):
    """The inputs are correlated, and of very different sizes."""
    x = normal(600, 20, seed=seed) @ normal(20, COLUMNS, seed=1) + 2 * normal(600, COLUMNS, seed=2)
    x *= np.exp(normal(COLUMNS, seed=3) / 2)
    return normal(ROWS, COLUMNS, seed=seed + 4) + 0.2, x.T @ x / len(x)


def quantised(weights, hessian, format):
    statistics = None if hessian is None else Statistics(torch.from_numpy(hessian))
    return solve(torch.from_numpy(weights), format, statistics)


def loss(weights, values, hessian):
    errors = weights.astype(np.float64) - np.asarray(values)
    return np.sum(errors @ hessian * errors)


def damped(hessian):
    diagonal = np.diag(hessian).astype(np.float64)
    return hessian + 0.0125 * np.diag(0.8 * diagonal + 0.2 * diagonal.mean())


def column_order(hessian, block):
    diagonal = np.diag(hessian)
    blocks = [np.arange(COLUMNS)[first : first + block] for first in range(0, COLUMNS, block)]
    blocks.sort(key=lambda columns: -diagonal[columns].mean())
    return [column for each in blocks for column in sorted(each, key=lambda c: -diagonal[c])]


def rounder(packed):
    """Returns a function that rounds one column under the result's own scales, by a cast."""
    format, scales = packed.format, None
    if format.scale is not None:
        offsets = {"zero_points": packed.zero_points, "offsets": packed.offsets}
        scales = fpgen.Scales(format, packed.scales, packed.tensor_scale, **offsets)

    def round_column(values, column):
        matrix = torch.from_numpy(np.repeat(values[:, None], COLUMNS, 1).astype(np.float32))
        return fpgen.round(matrix, format, scales=scales, saturation="on")[:, column].numpy()

    return round_column


def reference(weights, hessian, order, round_column, sweeps):
    """Optimal Brain Quantiser's update, with the inverse Hessian, and then coordinate descent.

    It also returns the weights and the inverse's diagonal as they were before each column.
    """
    current, inverse, before = weights.astype(np.float64), np.linalg.inv(hessian), {}
    for j in order:
        before[j] = current.copy(), 1 / inverse[j, j]
        error = current[:, j] - round_column(current[:, j], j)
        current -= np.outer(error / inverse[j, j], inverse[j])
        inverse -= np.outer(inverse[:, j], inverse[j]) / inverse[j, j]
    for j in order * sweeps:
        step = (weights - current) @ hessian[j] / hessian[j, j]
        current[:, j] = round_column(current[:, j] + step, j)
    return current, before


def run_both(format, sweeps, monkeypatch):
    monkeypatch.setattr(_gptq, "_SWEEPS", sweeps)
    weights, hessian = problem()
    packed = quantised(weights, hessian, format)
    rows, columns = format._block
    order = column_order(hessian, columns if rows == 1 and 0 < columns <= 32 else 1)
    return packed, order, *reference(weights, damped(hessian), order, rounder(packed), sweeps)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("sweeps", [0, 2])
def test_the_elements_are_those_of_the_reference(name, sweeps, monkeypatch):
    packed, _, wanted, _ = run_both(FORMATS[name], sweeps, monkeypatch)
    # f32 may break a near tie the other way, which changes the rest of that row.
    assert np.isclose(np.asarray(packed), wanted, atol=1e-6).all(1).sum() >= ROWS - 2


@pytest.mark.parametrize("name", ["invented", "iq4_nl"])
def test_a_short_block_is_searched_after_the_feedback(name, monkeypatch):
    format = FORMATS[name]
    packed, order, _, before = run_both(format, 0, monkeypatch)
    length, found = format._block[1], np.asarray(packed.scales)
    for block, first in enumerate(range(0, COLUMNS, length)):
        columns = [column for column in order if first <= column < first + length]
        values = before[columns[0]][0][:, columns].astype(np.float32)
        importance = np.array([before[column][1] for column in columns], np.float32)
        wanted = fpgen.choose_scales(values, format, scale_rule="search", importance=importance)
        assert np.mean(np.asarray(wanted.blocks)[:, 0] == found[:, block]) > 0.9


def test_a_long_block_is_searched_with_the_pivots_as_importance(monkeypatch):
    format = FORMATS["uint4_group"]
    packed, _, _, before = run_both(format, 0, monkeypatch)
    importance = np.array([before[column][1] for column in range(COLUMNS)], np.float32)
    wanted = fpgen.choose_scales(problem()[0], format, scale_rule="search", importance=importance)
    assert np.mean(np.asarray(wanted.blocks) == np.asarray(packed.scales)) > 0.9


@pytest.mark.parametrize("name", SHIPPED)
def test_no_format_does_worse_than_rounding_to_nearest(name):
    weights, hessian = problem()
    format = fpgen.Format(name)
    nearest = loss(weights, fpgen.round(weights, format, saturation="on"), hessian)
    found = loss(weights, quantised(weights, hessian, format), hessian)
    assert found <= nearest * (0.6 if format.scale else 1)


@pytest.mark.parametrize("seed", range(12))
def test_random_formats_gain(seed):
    choose = np.random.default_rng(seed).choice
    table = {"kind": "table", "values": np.sort(normal(11, seed=seed)).tolist()}
    small = {"exponent_bits": 2, "mantissa_bits": int(choose(3)), "nan": "none"}
    small["rounding"] = str(choose(["stochastic", "toward_zero"]))
    keys = {"block": [3, 40, [5, 7], "row"][choose(4)], "tensor_scale": bool(choose(2))}
    keys |= [{}, {"signed_scale": True}, {"offset": "bf16"}, {"zero_point": "fp16"}][choose(4)]
    format = scaled([table, small, "int4"][choose(3)], str(choose(["bf16", "e4m3"])), **keys)
    weights, hessian = problem(seed)
    searched = loss(weights, quantised(weights, None, format), hessian)
    assert loss(weights, quantised(weights, hessian, format), hessian) < 0.7 * searched


@pytest.mark.parametrize("factor", [0, 1e-38, 1e-20, 1e20, 6e37])
@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "int8_row"])
def test_extreme_weights_stay_finite_and_near(name, factor):
    weights, hessian = problem()
    weights *= np.float32(factor)
    found = loss(weights, quantised(weights, hessian, fpgen.Format(name)), hessian)
    assert found <= loss(weights, fpgen.round(weights, name), hessian) * 1.1


def test_a_hessian_that_is_not_positive_definite_gets_more_damping():
    weights, hessian = problem()
    hessian[0, 1] = hessian[1, 0] = 3 * np.sqrt(hessian[0, 0] * hessian[1, 1])
    errors = np.asarray(quantised(weights, hessian, FORMATS["nvfp4"])) - weights
    assert np.linalg.norm(errors) < 0.15 * np.linalg.norm(weights)


SCRIPT = """if True:
    import sys, zlib, numpy as np, fpgen
    from fpgen import _native
    from fpgen._core._numpy import NumPy
    random = np.random.default_rng(0)
    weights = random.standard_normal((300, 96), np.float32)
    mixing = random.standard_normal((96, 96), np.float32) / 16
    arrays = np.arange(96), np.ones(96, np.float32), np.tril(mixing, -1), np.triu(mixing, 1)
    for name, rechooses in ("nvfp4", True), ("uint4_group", False):
        packed = fpgen.encode(weights, name)
        _native.gptq(NumPy(), weights, packed._operand, *map(np.ravel, arrays), 1, rechooses)
        np.save(f"{sys.argv[1]}_{name}", np.asarray(packed))
"""


def test_threads_change_nothing_and_instruction_sets_only_near_ties(tmp_path):
    def run(threads, isa=""):
        stem = tmp_path / f"{threads}{isa}"
        settings = os.environ | {"FPGEN_THREADS": str(threads), "FPGEN_ISA": isa}
        subprocess.run([sys.executable, "-c", SCRIPT, stem], env=settings, check=True)
        return np.concatenate([np.load(f"{stem}_{name}.npy") for name in ("nvfp4", "uint4_group")])

    one = run(1)
    np.testing.assert_array_equal(run(3), one)
    has_avx2 = torch.cpu.get_capabilities().get("avx2")
    for isa in ["scalar", "avx2"] if has_avx2 else ["scalar"]:
        assert (run(2, isa) == one).all(1).mean() > 0.97
