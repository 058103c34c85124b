"""Zero points and offsets: in formats, packed arrays, given scales, layers and files."""

import copy
import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import fpgen
from fpgen import Format, Packed, Scales
from fpgen.torch import Linear, PackedExperts, PackedLinear, pack_linears
from support import SHIPPED, WITH_OFFSETS, assert_same, normal, offsets_of, run_command

LIBRARIES = pytest.mark.parametrize("adopt", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
FORMATS = pytest.mark.parametrize("format", WITH_OFFSETS, ids=lambda format: format.name)
UINT4 = Format(kind="int", bits=4, signed=False)
CODES = np.uint8([[0x10, 0xF8], [0x32, 0x54]])  # 0, 1, 8, 15 and 2, 3, 4, 5
HALVES = np.float16([[0.5], [-2]])
DOUBLED_HALVES = Packed(HALVES, "fp16", tensor_scale=np.float32([2]))


def test_a_format_describes_itself():
    found = [
        (f.zero_point and f.zero_point.bits, f.offset, f.signed_scale, f.scale_rule)
        for f in map(Format, ["uint4_group", "q4_1", "iq4_nl", "mxfp4", "e4m3"])
    ]
    assert found == [
        (4, None, False, "amax"),
        (None, Format("fp16"), False, "amax"),
        (None, None, True, "search"),
        (None, None, False, "floor"),
        (None, None, False, None),
    ]
    bits = [Format(name).bits_per_element for name in ("uint4_group", "q4_1", "fp8_row", "e2m1")]
    assert bits == [4.25, 5, 8, 4]


def test_a_format_without_the_later_keys_has_the_spec_that_stored_files_hold():
    assert Format("mxfp4").spec.keys() == {
        *("name", "kind", "element", "scale", "block", "scale_rule", "tensor_scale")
    }


@FORMATS
def test_a_format_is_made_again(format):
    for again in Format(**format.spec), eval(repr(format)), pickle.loads(pickle.dumps(format)):
        assert again == format
    part = format.zero_point or format.offset
    assert pickle.loads(pickle.dumps(part)).storage_bits == format.scale.storage_bits
    without = {key: v for key, v in format.spec.items() if key not in ("zero_point", "offset")}
    assert Format(**without) != format


@LIBRARIES
@FORMATS
def test_the_parts_give_the_values(format, adopt):
    t = fpgen.encode(adopt(normal(2, 6, 70) + 1), format)
    block_rows, block_columns = format._block

    def for_each_element(part):
        values = np.asarray(part).repeat(6 if block_rows < 0 else block_rows, 1)
        return values.repeat(70 if block_columns < 0 else block_columns, 2)[:, :6, :70]

    elements = np.asarray(Packed(t.data, format.element, t.shape))
    g = np.float32(1 if t.tensor_scale is None else t.tensor_scale[0])
    scales = for_each_element(t.scales) * g
    if format.zero_point:
        wanted = (elements - for_each_element(t.zero_points)) * scales
    else:
        wanted = elements * scales + for_each_element(t.offsets) * g
    assert (t.zero_points is None) != (t.offsets is None)
    assert_same(fpgen.decode(t), wanted)
    for name, part in offsets_of(t.mT).items():
        assert_same(np.asarray(part), np.asarray(getattr(t, name)).swapaxes(1, 2))


@LIBRARIES
def test_zero_points_may_come_in_any_width(adopt):
    points = np.uint8([[8], [3]])
    forms = [adopt(points.astype(t)) for t in (np.uint8, np.int8, np.uint16, np.int32, np.int64)]
    forms += [adopt(points[:, 0]), Packed(adopt(points), UINT4, (2, 1))]
    for given in forms:
        t = Packed(adopt(CODES), "uint4_group", scales=adopt(HALVES), zero_points=given)
        assert fpgen.decode(t).tolist() == [[-4, -3.5, 0, 3.5], [2, 0, -2, -4]]
        assert t.zero_points.data.tolist() == [[8, 0], [3, 0]]


def test_negative_codes_and_narrow_floats_are_widened():
    format = Format(kind="scaled", element=UINT4, scale="e4m3", zero_point="int4", block=4)
    scales = HALVES.astype(ml_dtypes.float8_e4m3fn)
    t = Packed(CODES, format, scales=scales, zero_points=np.int64([[-8], [7]]))
    assert t.zero_points.data.tolist() == [[8], [7]]
    assert fpgen.decode(t).tolist() == [[4, 4.5, 8, 11.5], [10, 8, 6, 4]]
    format = Format(kind="scaled", element=UINT4, scale="e4m3", offset="fp32", block=4)
    t = Packed(CODES, format, scales=scales, offsets=np.float32([[0.25], [100]]))
    assert fpgen.decode(t).tolist() == [[0.25, 0.75, 4.25, 7.75], [96, 94, 92, 90]]


def test_whole_entries_are_wrapped_without_a_copy():
    entries = np.float16([[0.5, 1], [-2, 10]])
    t = Packed(CODES, "q4_1", scales=entries)
    entries[0, 1] = 2
    assert fpgen.decode(t).tolist() == [[2, 2.5, 6, 9.5], [6, 4, 2, 0]]


@pytest.mark.parametrize(
    ("format", "keywords", "error", "message"),
    [
        ("uint4_group", {}, ValueError, "uint4_group needs `zero_points`"),
        ("q4_1", {}, ValueError, "q4_1 needs `offsets`"),
        ("q4_1", {"zero_points": HALVES}, ValueError, "q4_1 takes no `zero_points`"),
        ("q4_0", {"offsets": HALVES}, ValueError, "q4_0 takes no `offsets`"),
        ("q4_1", {"offsets": np.float32(HALVES)}, ValueError, r"must be in Format\('fp16'\)"),
        ("q4_1", {"offsets": HALVES[:1]}, ValueError, r"`offsets` of \(2, 1\) blocks take"),
        ("q4_1", {"offsets": torch.ones(2).half()}, TypeError, "array of NumPy"),
        ("uint4_group", {"zero_points": np.int32([3, 16])}, ValueError, "from 3 to 16"),
        ("uint4_group", {"zero_points": np.int8([-1, 2])}, ValueError, "codes of 4 bits"),
        ("uint4_group", {"zero_points": HALVES}, ValueError, "`zero_points` must be in"),
        ("q4_1", {"offsets": DOUBLED_HALVES}, ValueError, "must not have a tensor scale"),
    ],
)
def test_parts_that_do_not_fit(format, keywords, error, message):
    with pytest.raises(error, match=message):
        Packed(CODES, format, scales=HALVES, **keywords)


@LIBRARIES
def test_changed_zero_points_and_offsets_are_used(adopt):
    x = adopt(np.float32([[-3, 0, 12]]))
    scales = fpgen.choose_scales(x, "uint4_group")
    assert (fpgen.decode(scales.zero_points).tolist(), scales.offsets) == ([[3]], None)
    scales.zero_points = adopt(np.float32([[1.2]]))
    assert fpgen.round(x, "uint4_group", scales=scales).tolist() == [[-1, 0, 12]]
    scales.zero_points.data[0, 0] = 5
    assert fpgen.round(x, "uint4_group", scales=scales).tolist() == [[-3, 0, 10]]
    scales = Scales("q4_1", adopt(np.float32([[2]])), offsets=adopt(np.float32([[-0.5]])))
    assert fpgen.round(x, "q4_1", scales=scales).tolist() == [[-0.5, -0.5, 11.5]]


@pytest.mark.parametrize("format", ["q4_1", "uint4_group"])
def test_the_pairs_of_a_file_are_wrapped_as_they_are(format, tmp_path):
    packed = fpgen.encode(normal(3, 256), format)
    fpgen.save(tmp_path / "w.safetensors", {"w": packed})
    stored = safetensors.numpy.load_file(tmp_path / "w.safetensors")
    wrapped = Packed(stored["w"], format, scales=stored["w_scale"])
    assert np.array_equal(fpgen.decode(wrapped), fpgen.decode(packed))


def test_given_scales_that_do_not_fit():
    x = normal(2, 64)
    scales = fpgen.choose_scales(x, "q4_1")
    with pytest.raises(ValueError, match="q4_1 needs `offsets`"):
        Scales("q4_1", scales.blocks)
    with pytest.raises(ValueError, match="q4_1 needs `offsets`"):
        scales.offsets = None
    with pytest.raises(ValueError, match="q4_1 takes no `zero_points`"):
        scales.zero_points = x
    scales.offsets = x[:, :3]
    with pytest.raises(ValueError, match=r"`scales.offsets` has the shape \(2, 3\)"):
        fpgen.encode(x, "q4_1", scales=scales)


def test_scales_that_were_pickled_before_offsets_open():
    blocks = fpgen.encode(np.float32([2]), "e8m0")
    scales = Scales.__new__(Scales)
    scales.__setstate__(
        (None, {"_format": Format("mxfp4"), "_blocks": blocks, "tensor_scale": None})
    )
    assert fpgen.round(np.float32([20]), "mxfp4", scales=scales).tolist() == [12]


@pytest.mark.parametrize("format", ["q4_0", "ternary", *WITH_OFFSETS], ids=lambda f: Format(f).name)
def test_a_layer_its_views_and_its_state(format):
    x, weight = (torch.from_numpy(normal(*shape) + 0.5) for shape in ((3, 200), (70, 200)))
    packed = fpgen.encode(weight, format)
    layer, values = PackedLinear(packed), fpgen.decode(packed)
    other = PackedLinear(fpgen.encode(-weight, format))
    other.load_state_dict(layer.state_dict())
    for each in layer, other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        torch.testing.assert_close(each(x), x @ values.T, rtol=1e-4, atol=1e-3)
        assert torch.equal(fpgen.decode(each.packed()), values)
    for rows in slice(4, 66), slice(1, 2):
        assert torch.equal(layer.weight[rows] + 0, values[rows])
        found = torch.nn.functional.linear(x, layer.weight[rows])
        torch.testing.assert_close(found, x @ values[rows].T, rtol=1e-4, atol=1e-3)


@FORMATS
def test_experts(format):
    x, weights = (torch.from_numpy(normal(*shape) + 0.5) for shape in ((5, 70), (3, 10, 70)))
    matrices = [fpgen.encode(weight, format) for weight in weights]
    experts = PackedExperts(matrices)
    wanted = torch.cat([x[:2] @ fpgen.decode(matrices[0]).T, x[2:] @ fpgen.decode(matrices[2]).T])
    found = experts(x, torch.tensor([2, 2, 5], dtype=torch.int32))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-3)
    assert torch.equal(fpgen.decode(experts.packed(1)), fpgen.decode(matrices[1]))


@pytest.mark.parametrize("format", ["q4_1", "uint4_group"])
def test_a_policy(format):
    layer, x = Linear(70, 9, bias=False, policy=format), torch.from_numpy(normal(4, 70))
    inputs, weight = (fpgen.round(t.detach(), format) for t in (x, layer.weight))
    y, gradient = layer(x.requires_grad_()), torch.from_numpy(normal(4, 9, seed=1))
    torch.testing.assert_close(y, inputs @ weight.T)
    y.backward(gradient)
    torch.testing.assert_close(x.grad, fpgen.round(gradient, format) @ weight)
    torch.testing.assert_close(layer.weight.grad, fpgen.round(gradient, format).T @ inputs)


@pytest.mark.parametrize(
    ("format", "values", "message"),
    [
        ("q4_1", [-1e5, 0], "the lowest value of q4_1 is -65504"),
        ("uint4_group", [-6e5, 6e5], "a block of uint4_group spans at most 982560"),
        ("q4_0", [6e5, 0], "the largest value of q4_0 is 524032"),
    ],
)
def test_a_weight_out_of_range_is_refused(format, values, message):
    def layer_of(values):
        layer = torch.nn.Linear(2, 1, bias=False)
        layer.weight.data = values
        return layer

    weight = torch.tensor([values])
    with pytest.raises(ValueError, match=message):
        pack_linears(layer_of(weight), format)
    found = pack_linears(layer_of(weight / 2), format).weight + 0
    torch.testing.assert_close(found, weight / 2, rtol=0.1, atol=3e3)


@pytest.mark.parametrize(
    ("format", "version", "dtype", "shape"),
    [
        ("q8_0", 1, "F16", [3, 2]),
        ("q4_0", 3, "F16", [3, 2]),
        ("ternary", 3, "F16", [3, 1]),
        ("q4_1", 3, "F16", [3, 2, 2]),
        ("uint4_group", 3, "U16", [3, 1, 2]),
    ],
)
def test_what_a_file_holds(format, version, dtype, shape, tmp_path):
    fpgen.save(tmp_path / "a.safetensors", {"w": fpgen.encode(normal(3, 64), format)})
    with safetensors.safe_open(tmp_path / "a.safetensors", "np") as file:
        scales = file.get_slice("w_scale")
        assert json.loads(file.metadata()["fpgen.weights"])["version"] == version
        assert (scales.get_dtype(), scales.get_shape()) == (dtype, shape)


def random_format(rng):
    plain = [Format(name) for name in SHIPPED if Format(name).kind != "scaled"]
    plain += [UINT4, Format("nf4").element, Format(kind="int", bits=11, fraction_bits=3)]
    element, scale, offset = rng.choice(plain, 3)
    block = [7, 32, [3, 8], "row", "tensor"][rng.integers(5)]
    return Format(
        kind="scaled",
        element=element,
        scale=scale,
        block=block,
        tensor_scale=block != "tensor" and rng.random() < 0.3,
        **{str(rng.choice(["zero_point", "offset"])): offset},
    )


def test_random_formats_survive_their_parts_a_pickle_and_a_file(tmp_path):
    rng, x = np.random.default_rng(0), normal(2, 5, 40) + 1
    arrays = {str(index): fpgen.encode(x, random_format(rng)) for index in range(200)}
    packed, decoded = tmp_path / "packed.safetensors", tmp_path / "decoded.safetensors"
    fpgen.save(packed, arrays)
    run_command("convert", packed, decoded, "--to", "fp32")
    loaded, values = fpgen.load(packed), fpgen.load(decoded)
    for name, t in arrays.items():
        parts = {"scales": t.scales, "tensor_scale": t.tensor_scale, **offsets_of(t)}
        scales = fpgen.choose_scales(x, t.format)
        for again in (
            Packed(t.data, t.format, t.shape, **parts),
            fpgen.encode(x, t.format, scales=pickle.loads(pickle.dumps(scales))),
            pickle.loads(pickle.dumps(t)),
            loaded[name],
        ):
            assert again.format == t.format
            assert_same(fpgen.decode(again), values[name])
        assert_same(fpgen.round(x, t.format), values[name])


def test_a_file_of_version_3_loads():
    found = fpgen.load(Path(__file__).with_name("version_3.safetensors"))
    assert {name: fpgen.decode(t).tolist() for name, t in found.items()} == {
        "zero_point": [[-4, -3.5, 0, 3.5], [2, 0, -2, -4]],
        "offset": [[1, 1.5, 5, 8.5], [6, 4, 2, 0]],
        "signed_scale": [[-4, -3.5, 0, 3.5], [12, 10, 8, 6]],
    }


@pytest.mark.parametrize("key", ["offset", "zero_point", "Element"])
def test_a_stored_spec_cannot_name_a_file(key, tmp_path):
    (tmp_path / "part.yaml").write_text("exponent_bits: 5\nmantissa_bits: 10")
    spec = {k: v for k, v in Format("q4_1").spec.items() if k not in ("offset", key.lower())}
    spec[key] = str(tmp_path / "part.yaml")
    record = json.dumps({"version": 3, "formats": [spec], "tensors": {}})
    safetensors.numpy.save_file({}, tmp_path / "a.safetensors", {"fpgen.weights": record})
    with pytest.raises(ValueError, match="not a whole spec"):
        fpgen.load(tmp_path / "a.safetensors")
    text = json.dumps({"version": 1, "shape": [2, 4], "format": spec})
    layer = PackedLinear(fpgen.encode(torch.ones(2, 4), "q4_1"))
    with pytest.raises(ValueError, match="must be a whole spec"):
        layer.set_extra_state(torch.tensor(list(text.encode()), dtype=torch.uint8))
