"""The package's GPU paths on the emulator. The command line names the check to run."""

import ctypes
import sys
from itertools import pairwise

import numpy as np

import fpgen
from emulator import BACKEND, GPU, Pointer, call, made_by
from fpgen import _native
from fpgen._core._operand import PackedOperand
from support import assert_matmul, assert_same, normal

TENSOR_CORES = 2.0**-22


def one_cast():
    x = normal(4, 16)
    assert_same(GPU.download(fpgen.round(GPU.upload(x), "e2m1")), fpgen.round(x, "e2m1"))


def casts():
    x = normal(2, 5, 70)
    for view, name in (np.s_[...], "nvfp4"), (np.s_[:, 1:, ::2], "e2m1"), (np.s_[0], "fp8_tensor"):
        there = GPU.upload(x)[view]
        assert_same(GPU.download(fpgen.encode(there, name).data), fpgen.encode(x[view], name).data)
        assert_same(GPU.download(fpgen.round(there, name)), fpgen.round(x[view], name))


def given_scales():
    x = normal(2, 5, 70)
    there = GPU.upload(x)
    scales = fpgen.choose_scales(there, "nvfp4")
    found, wanted = fpgen.encode(there, "nvfp4", scales=scales), fpgen.encode(x, "nvfp4")
    assert_same(GPU.download(scales.blocks.data), wanted.scales.data)
    assert_same(GPU.download(found.tensor_scale), wanted.tensor_scale)
    assert_same(GPU.download(found.data), wanted.data)


def searched_offsets():
    x, importance = normal(2, 5, 70), np.exp(normal(70, seed=1))
    found = fpgen.encode(
        GPU.upload(x), "q4_1", scale_rule="search", importance=GPU.upload(importance)
    )
    wanted = fpgen.encode(x, "q4_1", scale_rule="search", importance=importance)
    assert_same(GPU.download(fpgen.decode(found)), fpgen.decode(wanted))


def matmuls():
    w = normal(24, 64, seed=1)
    packed, wanted = fpgen.encode(GPU.upload(w), "mxfp4").T, fpgen.round(w, "mxfp4").T
    for shape in (3, 64), (2, 19, 64), (64,):
        x = normal(*shape)
        found = fpgen.matmul(fpgen.encode(GPU.upload(x), "mxfp4"), packed)
        assert_matmul(GPU.download(found), fpgen.round(x, "mxfp4"), wanted, TENSOR_CORES)


def prepacked_weights():
    x, w = normal(3, 128).astype(np.float16), normal(64, 128, seed=1)
    a = GPU.read(GPU.upload(x))
    b = fpgen.encode(GPU.upload(w), "int4_group").T._operand
    weights = _native.pack_weights(GPU, b, fpgen.Format("fp16"), False)
    b.codes.view[...] = 0  # the GEMM must read only the prepacked copy
    found = BACKEND.matmul(a, b, None, GPU.float32, weights=weights)
    assert_matmul(GPU.download(found), x, fpgen.round(w, "int4_group").T, TENSOR_CORES)


def current_stream():
    GPU.stream = made_by("cuStreamCreate", 0)
    x = normal(4, 16)
    rounded = fpgen.round(GPU.upload(x), "e2m1")
    result = fpgen.matmul(rounded, rounded.mT)
    call("cuStreamSynchronize", None)
    assert np.isnan(rounded.view).all() and np.isnan(result.view).all()
    assert_same(GPU.download(result), fpgen.round(x, "e2m1") @ fpgen.round(x, "e2m1").T)


def captured(step):
    """Returns a function that replays the step, and the step's result."""
    GPU.download(step())
    GPU.stream, graph = made_by("cuStreamCreate", 0), Pointer()
    call("cuStreamBeginCapture_v2", GPU.stream, 0)
    result = step()
    call("cuStreamEndCapture", GPU.stream, ctypes.byref(graph))
    instance = made_by("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
    return lambda: call("cuGraphLaunch", instance, GPU.stream), result


def graph():
    def step():
        rounded = fpgen.round(x, "e2m1", rounding="stochastic")
        return fpgen.matmul(rounded, identity)

    x, identity = GPU.upload(normal(8, 16)), GPU.upload(np.eye(16, dtype=np.float32))
    replay, y = captured(step)
    x.view[...] = 1.25
    replays = []
    for offset in 0, 128:
        GPU.offset.view[0] = offset
        replay()
        replays.append(GPU.download(y))
    wanted = fpgen.round(
        np.full((2, 8, 16), 1.25, np.float32), "e2m1", rounding="stochastic", seed=0
    )
    assert_same(replays, wanted)


def check_experts(multiply, offsets, x, w, bias):
    """Replays a graph under new offsets. The operands are small integers, so sums are exact."""
    replay, y = captured(multiply)
    for ends in [0, 2, 9], [5, 5, 7]:
        offsets.view[...] = ends
        replay()
        wanted = np.zeros(y.shape, np.float32)
        for e, (start, end) in enumerate(pairwise([0, *ends])):
            wanted[start:end] = x[start:end] @ w[e].T + bias[e]
        np.testing.assert_array_equal(GPU.download(y), wanted)


def experts():
    x, w, bias = (np.round(2 * normal(*shape)) for shape in ((9, 64), (3, 24, 64), (3, 24)))
    b = fpgen.encode(GPU.upload(w), "e2m1")
    a, there = GPU.upload(x.astype(np.float16)), GPU.upload(bias)
    offsets = GPU.upload(np.int32([1, 2, 3]))

    def multiply():
        return fpgen.grouped_matmul(a, b.mT, offsets, bias=there, dtype=np.float32)

    check_experts(multiply, offsets, x, fpgen.round(w, "e2m1"), bias)


def prepacked_experts():
    """As in a PackedExperts with `low_latency`, each matrix has a tensor scale of its own."""
    x, w, bias = (np.round(2 * normal(*shape)) for shape in ((9, 128), (3, 64, 128), (3, 64)))
    codes, scales = fpgen.encode(w, "e2m1").data, np.full((3, 64, 8), 0x40, np.uint8)  # of 2
    factors = np.float32([[1], [0.25], [4]])
    b = PackedOperand(GPU.upload(codes), fpgen.Format("nvfp4"), w.shape)
    b.scales, b.tensor_scale = GPU.upload(scales), GPU.upload(factors)
    weights = _native.pack_weights(GPU, b.mT, fpgen.Format("fp16"), False)
    b.codes.view[...] = 0
    a, there = GPU.read(GPU.upload(x.astype(np.float16))), GPU.upload(bias[:, None])
    offsets = GPU.upload(np.int32([1, 2, 3]))

    def multiply():
        return BACKEND.matmul(a, b.mT, there, GPU.float32, offsets=offsets, weights=weights)

    check_experts(multiply, offsets, x, 2 * factors[:, None] * fpgen.round(w, "e2m1"), bias)


def other_gpus():
    here, there = GPU.upload(normal(2, 2)), GPU.upload(normal(2, 2))
    there.gpu = 1
    with np.testing.assert_raises_regex(ValueError, "on GPU 0 and another on GPU 1"):
        fpgen.matmul(here, there)
    type(here).gpu = 1  # the emulator has only one
    with np.testing.assert_raises_regex(RuntimeError, "failed to find the GPU"):
        fpgen.round(there, "e2m1")


def policy_auto():
    policy = _native.resolve_policy("weights: auto", 0)
    assert _native.describe_format(policy["weights"])["max"] == fpgen.Format("bf16").max
    assert not policy["loss_scaling"]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
