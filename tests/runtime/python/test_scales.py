"""fpgen.choose_scales, and casts with given scales."""

import copy
import pickle

import numpy as np
import pytest
import torch

import fpgen
from fpgen import Format, Packed, Scales
from support import INVENTED, SCALED, WITH_OFFSETS, assert_same, normal, offsets_of

LIBRARIES = pytest.mark.parametrize("adopt", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
FOUR_BIT_SCALES = Format(kind="scaled", element="int4", scale="e2m1", block=[2, 8])


def bytes_of(packed):
    parts = packed.data, packed._operand.scales, packed.tensor_scale
    return packed.shape, [np.asarray(part).tobytes() for part in parts if part is not None]


def inputs():
    for shape in (), (131,), (3, 70), (2, 130, 33), (2, 1, 3, 5), (4, 0), (0, 3, 8):
        yield np.asarray(normal(*shape))
    x = normal(6, 160)
    yield from (x.T, x[:, ::2], x.astype(np.float16), x.astype(np.float64) / 3)
    yield from (x * 0, x * np.float32(2.0**-140), x * np.float32(2.0**125))
    for special in np.nan, -np.inf:
        yield np.where(np.arange(160) == 40, special, x)


@LIBRARIES
@pytest.mark.parametrize(
    "format", [*SCALED, *WITH_OFFSETS[2:], INVENTED, FOUR_BIT_SCALES], ids=lambda f: Format(f).name
)
def test_unchanged_scales_give_the_bytes_of_a_plain_encode(format, adopt):
    keywords = [{}]
    if Format(format).element.kind != "table":
        keywords += [{"rounding": "stochastic", "seed": 3}, {"rounding": "up", "saturation": True}]
    for x in map(adopt, inputs()):
        scales = fpgen.choose_scales(x, format)
        assert scales.format == Format(format) and type(scales.blocks.data) is type(x)
        for each in keywords:
            wanted = fpgen.encode(x, format, **each)
            assert bytes_of(fpgen.encode(x, format, scales=scales, **each)) == bytes_of(wanted)
            assert_same(
                fpgen.round(x, format, scales=scales, **each), fpgen.round(x, format, **each)
            )


@LIBRARIES
@pytest.mark.parametrize(
    "format", [*SCALED, *WITH_OFFSETS[2:], FOUR_BIT_SCALES], ids=lambda f: Format(f).name
)
def test_scales_survive_being_floats_or_a_pickle(format, adopt):
    x = adopt(normal(2, 5, 70))
    scales, wanted = fpgen.choose_scales(x, format), fpgen.encode(x, format)
    floats = {name: fpgen.decode(part) for name, part in offsets_of(scales).items()}
    for again in (
        Scales(format, fpgen.decode(scales.blocks), scales.tensor_scale, **floats),
        Scales(wanted.format, wanted.scales, wanted.tensor_scale, **offsets_of(wanted)),
        pickle.loads(pickle.dumps(scales)),
        copy.deepcopy(scales),
    ):
        assert bytes_of(fpgen.encode(x, format, scales=again)) == bytes_of(wanted)


@LIBRARIES
def test_changed_scales_are_used(adopt):
    x = adopt(np.float32([[6, 2.5, 0.5], [48, 8, 4]]))
    scales = fpgen.choose_scales(x, "mxfp4")
    assert fpgen.decode(scales.blocks).tolist() == [[1], [8]]
    scales.blocks.data[0] += 1
    assert fpgen.round(x, "mxfp4", scales=scales).tolist() == [[6, 2, 0], [48, 8, 4]]
    scales.blocks = adopt(np.float32([[0.5], [4.1]]))  # e8m0 rounds 4.1 to 4
    packed = fpgen.encode(x, "mxfp4", scales=scales)
    assert packed.scales.data.tolist() == [[126], [129]]
    assert fpgen.decode(packed).tolist() == [[3, 2, 0.5], [24, 8, 4]]


@LIBRARIES
def test_a_changed_tensor_scale_is_used_and_the_result_has_its_own_copy(adopt):
    x = adopt(np.float32([2688, 448]))
    scales = fpgen.choose_scales(x, "nvfp4")
    scales.tensor_scale *= 0.5
    packed = fpgen.encode(x, "nvfp4", scales=scales)
    scales.tensor_scale *= 8
    scales.blocks.data[...] = 0
    assert (packed.tensor_scale.tolist(), fpgen.decode(packed).tolist()) == ([0.5], [1344, 448])


@pytest.mark.parametrize(
    ("format", "scale", "wanted"),
    [
        ("int4_group", 0, [0, 0]),
        ("int4_group", -1, [1, -2]),
        ("int4_group", np.nan, [np.nan, np.nan]),
        ("int4_group", 1e6, [np.nan, np.nan]),  # it overflows fp16
        ("mxfp4", 0, [6 * 2.0**-127, -6 * 2.0**-127]),  # e8m0 has no zero
        ("mxfp4", -1, [np.nan, np.nan]),  # and no sign
    ],
)
def test_unusual_scales_are_used_as_their_format_rounds_them(format, scale, wanted):
    scales = Scales(format, np.float32([scale]))
    np.testing.assert_array_equal(fpgen.round(np.float32([1, -2]), format, scales=scales), wanted)


def test_a_packed_source():
    source = fpgen.encode(normal(40, 70), "nvfp4").T
    found = fpgen.encode(source, "mxfp8", scales=fpgen.choose_scales(source, "mxfp8"))
    assert bytes_of(found) == bytes_of(fpgen.encode(source, "mxfp8"))


X = normal(2, 64)
MX, NV = fpgen.choose_scales(X, "mxfp4"), fpgen.choose_scales(X, "nvfp4")
CPU, META = torch.from_numpy(X), torch.empty(X.shape, device="meta")
ON_CPU, ON_META = fpgen.choose_scales(CPU, "nvfp4"), fpgen.choose_scales(META, "nvfp4")
ON_BOTH = Scales("nvfp4", ON_CPU.blocks, ON_META.tensor_scale)
SCALED_BLOCKS = Packed(NV.blocks.data, "e4m3", tensor_scale=np.float32(2))


@pytest.mark.parametrize(
    ("x", "format", "scales", "error", "message"),
    [
        (X[:, :32], "mxfp4", MX, ValueError, r"\(2, 32\) into \(2, 1\) blocks, .* shape \(2, 2\)"),
        (X.reshape(-1), "mxfp4", MX, ValueError, r"into \(4,\) blocks"),
        (X, "mxfp8", MX, ValueError, r"for Format\('mxfp4'\), not for Format\('mxfp8"),
        (X, "e4m3", MX, ValueError, r"not for Format\('e4m3'\)"),
        (X, "mxfp4", MX.blocks, TypeError, "takes a fpgen.Scales, .* not Packed"),
        (CPU, "mxfp4", MX, TypeError, "PyTorch, and `scales` of NumPy"),
        (CPU, "nvfp4", ON_META, ValueError, "on cpu and `scales.blocks` on meta"),
        (META, "nvfp4", ON_CPU, ValueError, "on meta and `scales.blocks` on cpu"),
        (CPU, "nvfp4", ON_BOTH, ValueError, "on cpu and `scales.tensor_scale` on meta"),
        (X, "nvfp4", Scales("nvfp4", NV.blocks), ValueError, "needs a `tensor_scale`"),
        (X, "mxfp4", Scales("mxfp4", MX.blocks, X[0, :1]), ValueError, "takes no `tensor_scale`"),
        (X, "nvfp4", Scales("nvfp4", NV.blocks, 1.0), ValueError, "array of one float32"),
        (X, "nvfp4", Scales("nvfp4", NV.blocks, np.ones(1)), ValueError, "array of one float32"),
        (X, "nvfp4", Scales("nvfp4", NV.blocks, X[0, :2]), ValueError, "array of one float32"),
    ],
)
def test_scales_that_do_not_fit_the_cast(x, format, scales, error, message):
    for call in fpgen.encode, fpgen.round:
        with pytest.raises(error, match=message):
            call(x, format, scales=scales)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: fpgen.choose_scales(X, "e4m3"), ValueError, "e4m3 is not a scaled format"),
        (lambda: Scales("e4m3", X), ValueError, "e4m3 is not a scaled format"),
        (lambda: Scales("mxfp4", NV.blocks), ValueError, r"'e8m0'\), not in Format\('e4m3'\)"),
        (lambda: Scales("mxfp4", MX.blocks.T), ValueError, "must not be transposed"),
        (lambda: Scales("nvfp4", SCALED_BLOCKS), ValueError, "must not have a tensor scale"),
        (lambda: Scales("mxfp4", MX.blocks.data), TypeError, "not integers; wrap codes"),
    ],
)
def test_scales_that_cannot_be_made(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_codes_are_wrapped_as_the_message_says():
    scales = Scales("mxfp4", Packed(np.uint8([[127, 128]]), Format("mxfp4").scale))
    assert fpgen.decode(scales.blocks).tolist() == [[1, 2]]
