"""fpgen.Packed: its views, its pickles, and the constructor's checks."""

import copy
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import fpgen
from fpgen import Packed
from support import SHIPPED, assert_same, normal, offsets_of


def test_a_transpose_shares_its_memory():
    packed = fpgen.encode(normal(5, 70), "mxfp4")
    transposed = packed.T
    assert (transposed.shape, transposed.transposed, transposed.T.transposed) == (
        (70, 5),
        True,
        False,
    )
    assert transposed.data is packed.data and transposed.nbytes == 5 * (35 + 3)
    assert_same(fpgen.decode(transposed), fpgen.decode(packed).T)
    assert_same(fpgen.decode(transposed.scales), fpgen.decode(packed.scales).T)
    assert fpgen.encode(normal(7), "e4m3").T.shape == (7,)
    stack = fpgen.encode(normal(2, 3, 40), "nvfp4")
    assert_same(np.asarray(stack.mT), fpgen.decode(stack).swapaxes(1, 2))
    with pytest.raises(ValueError, match=r"`\.mT` swaps the last two"):
        _ = stack.T


@pytest.mark.parametrize("adopt", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("name", SHIPPED)
def test_it_is_rebuilt_from_its_parts_and_from_a_pickle(name, adopt):
    for shape in (), (37,), (3, 37), (2, 3, 37), (0, 5):
        t = fpgen.encode(adopt(np.asarray(normal(*shape))), name)
        rebuilt = Packed(
            t.data, name, shape, scales=t.scales, tensor_scale=t.tensor_scale, **offsets_of(t)
        )
        assert_same(fpgen.decode(rebuilt), fpgen.decode(t))
        for stored in filter(None, (t, t.scales, t.zero_points, t.mT if t.ndim > 1 else None)):
            for again in pickle.loads(pickle.dumps(stored)), copy.deepcopy(stored):
                assert_same(fpgen.decode(again), fpgen.decode(stored))


def test_it_wraps_the_tensors_of_a_checkpoint_without_a_copy():
    weight = torch.tensor([[1.0, -2], [3, 4]]).to(torch.float8_e4m3fn)
    for scales in torch.tensor([[2.0], [0.5]]), torch.tensor([[2.0, 9], [0.5, 9]])[:, 0]:
        packed = Packed(weight, "fp8_row", scales=scales)
        assert packed.data.data_ptr() == weight.data_ptr()
        assert fpgen.decode(packed.to("cpu")).tolist() == [[2, -4], [1.5, 2]]
    nibbles, scale = np.uint8([[0xF2] * 8]), np.array([[2]], ml_dtypes.float8_e4m3fn)
    packed = Packed(nibbles, "nvfp4", scales=scale, tensor_scale=np.float32(0.25))
    assert np.shares_memory(packed.data, nibbles)
    assert fpgen.decode(packed)[0, :2].tolist() == [0.5, -3]
    assert fpgen.decode(Packed(np.array([0x3C00], ">u2"), "fp16")).tolist() == [1]


def test_a_pickle_of_version_1_opens():
    packed = pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())
    assert packed.format == fpgen.Format("nvfp4") and packed.transposed
    assert fpgen.decode(packed).tolist() == [[1344, -84], [672, 42], [2688, 7]]


BYTES = np.zeros((2, 16), np.uint8)
SCALES = np.zeros((2, 2), np.uint8)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: Packed(BYTES, "e2m1", (2, 40)),
            ValueError,
            r"take \(2, 20\) bytes, not \(2, 16\)",
        ),
        (lambda: Packed(BYTES, "e4m3", (16, 2)), ValueError, r"take \(16, 2\) bytes"),
        (lambda: Packed(BYTES, "e4m3", (-1, 16)), ValueError, "cannot hold -1"),
        (lambda: Packed(BYTES, "mxfp4"), ValueError, "mxfp4 needs `scales`"),
        (lambda: Packed(BYTES, "e2m1", scales=SCALES), ValueError, "takes no `scales`"),
        (
            lambda: Packed(BYTES, "mxfp4", scales=SCALES),
            ValueError,
            r"e8m0 scales .* \(2, 1\) bytes",
        ),
        (lambda: Packed(BYTES, "nvfp4", scales=SCALES), ValueError, "needs a `tensor_scale`"),
        (lambda: Packed(BYTES, "e4m3", tensor_scale=np.ones(2, "f4")), ValueError, "one float32"),
        (lambda: Packed(BYTES, "nvfp4", scales=torch.ones(2)), TypeError, "array of NumPy"),
        (lambda: Packed([1], "e4m3"), TypeError, "not list"),
        (lambda: Packed(BYTES, "e4m3").to("cpu"), TypeError, "only PyTorch's"),
        (
            lambda: Packed(BYTES, "int4_group", scales=np.ones((2, 1), ml_dtypes.bfloat16)),
            ValueError,
            "fp16, not bfloat16",
        ),
        (lambda: Packed(torch.ones(4), "e4m3"), ValueError, "codes of e4m3, not float32"),
        (
            lambda: Packed(BYTES[:, :4], "mxfp8", scales=np.ones(2, ml_dtypes.float8_e4m3fn)),
            ValueError,
            "e8m0, not float8_e4m3fn",
        ),
    ],
)
def test_parts_that_do_not_fit(make, error, message):
    with pytest.raises(error, match=message):
        make()
