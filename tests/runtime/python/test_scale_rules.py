"""The keywords `scale_rule` and `importance`, and the command's --scale-rule."""

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import fpgen
from fpgen import Format
from fpgen.torch import pack_linears
from fpgen.transformers import FpgenConfig
from support import assert_same, normal, run_command

LIBRARIES = pytest.mark.parametrize("adopt", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
X = normal(2, 5, 70)
IMPORTANCE = np.exp(3 * normal(70, seed=1))


def with_rule(name, rule):
    return Format(**Format(name).spec | {"scale_rule": rule})


@LIBRARIES
@pytest.mark.parametrize(
    ("name", "rule"),
    [("nvfp4", "search"), ("mxfp4", "round_up"), ("q4_1", "search"), ("ternary", "amax")],
)
def test_the_keyword_acts_as_the_key_does_but_keeps_the_format(name, rule, adopt):
    x, wanted = adopt(X), fpgen.round(X, with_rule(name, rule))
    assert (wanted != fpgen.round(X, name)).any()
    packed = fpgen.encode(x, name, scale_rule=rule)
    scales = fpgen.choose_scales(x, name, scale_rule=rule)
    assert packed.format == scales.format == Format(name)
    assert_same(fpgen.decode(packed), wanted)
    assert_same(fpgen.round(x, name, scale_rule=rule), wanted)
    assert_same(fpgen.round(x, name, scales=scales), wanted)


@LIBRARIES
@pytest.mark.parametrize("name", ["nvfp4", "uint4_group", "iq4_nl", "fp8_tensor"])
def test_importance_lowers_the_weighted_error(name, adopt):
    keywords = {"scale_rule": "search", "importance": adopt(IMPORTANCE)}
    x, plain = adopt(X), fpgen.round(X, name, scale_rule="search")
    weighted = np.asarray(fpgen.round(x, name, **keywords))
    errors = [(IMPORTANCE * np.float64(y - X) ** 2).sum() for y in (weighted, plain)]
    assert errors[0] < errors[1]
    assert_same(fpgen.decode(fpgen.encode(x, name, **keywords)), weighted)
    assert_same(fpgen.round(x, name, scales=fpgen.choose_scales(x, name, **keywords)), weighted)
    transposed = adopt(np.ascontiguousarray(X.swapaxes(1, 2))).swapaxes(1, 2)
    assert_same(fpgen.round(transposed, name, **keywords), weighted)


def test_importance_may_be_any_vector_of_numbers():
    counts = np.arange(70) ** 2 % 200
    wanted = fpgen.round(X, "iq4_nl", importance=np.float32(counts))
    strided = np.float32(counts).repeat(2)[::2]
    for given in counts, counts.tolist(), np.float16(counts), strided:
        assert_same(fpgen.round(X, "iq4_nl", importance=given), wanted)


def searched(x, importance):
    keywords = {"scale_rule": "search", "importance": importance}
    scales = fpgen.choose_scales(x, "uint4_group", **keywords)
    scales.zero_points = fpgen.decode(scales.zero_points) - 1
    given = fpgen.round(x, "uint4_group", scales=scales)
    packed = fpgen.encode(x, "q4_1", **keywords)
    means = fpgen.round(x, "int4_group", scale_rule="mean")
    return given + fpgen.decode(packed) + means + fpgen.round(x, "nvfp4", **keywords)


def test_the_keywords_compile_and_pass_the_gradient_straight_through():
    torch.compiler.reset()
    compiled = torch.compile(searched, fullgraph=True, backend="aot_eager")
    x, importance = (torch.from_numpy(each).requires_grad_() for each in (X, IMPORTANCE))
    wanted = searched(X, IMPORTANCE)
    for y in compiled(x, importance), searched(x, importance):
        assert_same(y.detach(), wanted)
        assert torch.equal(*torch.autograd.grad(y.sum(), x), torch.full(X.shape, 3.0))
    assert searched(x.to("meta"), importance.to("meta")).shape == X.shape


@pytest.mark.parametrize(
    ("format", "keywords", "error", "message"),
    [
        ("e4m3", {"scale_rule": "search"}, ValueError, "e4m3 is not a scaled format"),
        ("mxfp4", {"scale_rule": "best"}, ValueError, "`scale_rule` takes one of .*`search`"),
        ("q8_0", {"scale_rule": "even"}, ValueError, "even"),
        ("mxfp4", {"importance": IMPORTANCE}, ValueError, 'pass scale_rule="search"'),
        ("iq4_nl", {"importance": IMPORTANCE[:5]}, ValueError, r"70 columns .* shape is \(5,\)"),
        ("iq4_nl", {"importance": torch.ones(70)}, TypeError, "`importance` of PyTorch"),
    ],
)
def test_bad_keywords(format, keywords, error, message):
    for call in fpgen.encode, fpgen.round, fpgen.choose_scales:
        with pytest.raises(error, match=message):
            call(X, format, **keywords)


def test_given_scales_take_no_rule():
    with pytest.raises(ValueError, match="`scales` are already chosen"):
        fpgen.encode(X, "mxfp4", scales=fpgen.choose_scales(X, "mxfp4"), scale_rule="search")


@pytest.mark.filterwarnings("ignore:You passed `quantization_config`")
@pytest.mark.parametrize("format", ["nvfp4", "uint4_group"])
def test_the_command_and_python_search_alike(format, tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=40, n_positions=8)
    model, (plain, converted, saved) = transformers.GPT2Model(config), (tmp_path / n for n in "abc")
    model.save_pretrained(plain)
    wanted = fpgen.round(model.h[0].mlp.c_fc.weight.detach().T, format, scale_rule="search").T
    options = "--to", format, "--scale-rule", "search", "--layout", "fpgen"
    run_command("convert", plain, converted, *options)
    request = FpgenConfig(format, scale_rule="search")
    for each in (
        transformers.GPT2Model.from_pretrained(converted, quantization_config=FpgenConfig(format)),
        transformers.GPT2Model.from_pretrained(plain, quantization_config=request),
        pack_linears(model, format, scale_rule="search"),
    ):
        assert torch.equal(each.h[0].mlp.c_fc.weight + 0, wanted)
    model.save_pretrained(saved)
    files = (safetensors.torch.load_file(each / "model.safetensors") for each in (saved, converted))
    torch.testing.assert_close(*files, rtol=0, atol=0)
    with pytest.raises(ValueError, match="already quantised"):
        transformers.GPT2Model.from_pretrained(converted, quantization_config=request)
