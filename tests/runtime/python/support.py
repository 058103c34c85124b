"""Helpers that the tests share. They need only NumPy, so the emulator's checks can use them."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import fpgen

SHIPPED = fpgen.shipped_formats()
SCALED = [name for name in SHIPPED if fpgen.Format(name).kind == "scaled"]
# No other tool has this format, and its blocks divide no usual width.
INVENTED = fpgen.Format(
    kind="scaled",
    element={"exponent_bits": 2, "mantissa_bits": 2, "nan": "none"},
    scale="bf16",
    block=24,
)
# Between them: words of each size, either part the wider, tall blocks, and a tensor scale.
WITH_OFFSETS = [
    fpgen.Format("q4_1"),
    fpgen.Format("uint4_group"),
    *(
        fpgen.Format(kind="scaled", name=name, **keys)
        for name, keys in {
            "tall": {"element": "e2m1", "scale": "e8m0", "offset": "e4m3", "block": [4, 24]},
            "wide": {
                "element": "int4",
                "scale": "e4m3",
                "offset": "fp32",
                "block": 16,
                "tensor_scale": True,
            },
            "whole": {"element": "int8", "scale": "fp32", "zero_point": "bf16", "block": "tensor"},
        }.items()
    ),
]


def offsets_of(x):
    """Returns the keyword that gives the zero points or offsets of a Packed or Scales, if any."""
    return {name: part for name in ("zero_points", "offsets") if (part := getattr(x, name))}


def case(*arguments, is_default):
    """Makes a case for `parametrize`, which is marked as long unless it is for the default run."""
    import pytest  # the tests that `./run gpu` runs must work without it

    return pytest.param(*arguments, marks=[] if is_default else pytest.mark.long)


def fork_server():
    """Returns a context whose processes inherit nothing from ours, and import PyTorch only once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fpgen.torch"])
    return context


def run_command(*arguments):
    command = Path(fpgen._native.__file__).with_name("bin") / "fpgen"
    result = subprocess.run([command, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_same(found, wanted):
    """Compares bit for bit, except that all NaNs are equal."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)
    is_number = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(found)[is_number], np.signbit(wanted)[is_number])


def assert_matmul(found, a, b, unit=2.0**-24):
    """Checks that `found` is within the documented error bound of `a @ b` in float64."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    wanted = a @ b
    assert np.shape(found) == np.shape(wanted)
    bound = (a.shape[-1] + 12) * unit * (np.abs(a) @ np.abs(b))
    assert np.all(np.abs(np.asarray(found) - wanted) <= bound)


def run_on_emulator(check, cache):
    """Runs a function of on_emulator.py, and returns the runtime's log."""
    emulator = Path(fpgen._native.__file__).parents[2] / "tests/emulator"
    settings = {"LD_LIBRARY_PATH": str(emulator), "FPGEN_CACHE_DIR": str(cache), "FPGEN_LOG": "1"}
    script = Path(__file__).with_name("on_emulator.py")
    result = subprocess.run(
        [sys.executable, script, check], env=os.environ | settings, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stderr
