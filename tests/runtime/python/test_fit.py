"""`quantize(bits=...)`: the budget, who gets the bits, the fitted tables and the written specs."""

import copy
import itertools
import math
import re

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import fpgen
import fpgen.torch
import tiny_models
from fpgen.torch import _quantize
from fpgen.torch._fit_allocation import MAX_FORMATS, allocate
from fpgen.torch._fit_candidates import Extent, candidates_for
from fpgen.torch._fit_tables import Blocks, fit_table
from fpgen.torch._specs import specs_written
from support import INVENTED, SHIPPED, case, run_command

MODEL_TYPES = "gpt2 mixtral llama gpt_oss llama4_text qwen3_moe t5 llava vit mamba"


def quantize(model, bits, calibration, **keywords):
    return fpgen.torch.quantize(
        model, bits=bits, calibration=calibration, progress=False, **keywords
    )


def mlp(*sides):
    torch.manual_seed(0)
    layers = [(nn.Linear(a, b), nn.Tanh()) for a, b in itertools.pairwise(sides)]
    return nn.Sequential(*itertools.chain(*layers))


def inputs(width, batches=2):
    return list(torch.randn(batches, 128, width, generator=torch.Generator().manual_seed(1)))


def packed_layers(model):
    return [module for module in model.modules() if isinstance(module, fpgen.torch.PackedMatrix)]


def stored_bits(*models):
    layers = [layer for model in models for layer in packed_layers(model)]
    size = sum(buffer.nbytes for layer in layers for buffer in layer.buffers())
    return 8 * size / sum(math.prod(layer.shape) for layer in layers)


@torch.no_grad()
def output_error(model, original, x):
    return float((model(x) - original(x)).square().mean())


class Branches(nn.Module):
    """Adds up layers that are alike but for the gain after each. A gain of None skips its layer."""

    def __init__(self, *gains):
        super().__init__()
        self.gains = gains
        self.layers = nn.ModuleList(mlp(64, 64)[0] for _ in gains)

    def forward(self, x):
        pairs = zip(self.gains, self.layers, strict=True)
        return sum(gain * layer(x) for gain, layer in pairs if gain is not None)


def test_each_budget_is_kept_and_used_and_more_bits_are_better():
    original, errors = mlp(100, 77, 130, 64, 90, 51, 120, 33), []
    for bits in 1.25, 2, 3.3, 4.5, 8, 12.7, 16:
        model = quantize(copy.deepcopy(original), bits, inputs(100))
        assert bits - 0.1 < stored_bits(model) <= bits
        assert len({layer.format for layer in packed_layers(model)}) <= MAX_FORMATS
        errors.append(output_error(model, original, inputs(100, 3)[2]))
    assert all(more < fewer for fewer, more in itertools.pairwise(errors))


@pytest.mark.parametrize("sides", [(3, 5, 2), (100, 77, 9)])
def test_too_few_bits_are_refused_with_the_least_that_works(sides):
    model = mlp(*sides)
    with pytest.raises(ValueError, match="at least") as refusal:
        quantize(model, 1, inputs(sides[0]))
    least = float(str(refusal.value).split()[-1])
    with pytest.raises(ValueError, match="at least"):
        quantize(model, least - 0.002, inputs(sides[0]))
    assert not packed_layers(model)
    assert least - 0.001 <= stored_bits(quantize(model, least, inputs(sides[0]))) <= least


@pytest.mark.parametrize("bits", [math.nan, math.inf, -4, 0, "4", True])
def test_bad_bits_are_refused(bits):
    with pytest.raises((TypeError, ValueError), match="`bits`"):
        quantize(mlp(32, 32), bits, inputs(32))


def test_a_format_and_bits_exclude_each_other():
    with pytest.raises(TypeError, match="either"):
        quantize(mlp(32, 32), 4, inputs(32), format="nvfp4")


def test_sixteen_bits_keep_16_bit_weights_exactly():
    for dtype in torch.bfloat16, torch.float16:
        original = mlp(64, 64, 32).to(dtype)
        model = quantize(copy.deepcopy(original), 16, inputs(64))
        for index in 0, 2:
            assert torch.equal(fpgen.decode(model[index].packed(), dtype), original[index].weight)


def test_bits_follow_the_effect_on_the_output():
    """The layers have the same weights and inputs, and so the same signal-to-noise ratio."""
    original, x = Branches(1, 8, 1, 1 / 8), inputs(64, 3)
    model = quantize(copy.deepcopy(original), 4.5, x[:2])
    usual, most, _, least = (stored_bits(layer) for layer in model.layers)
    assert most > usual + 1.5 and usual > least
    uniform = fpgen.torch.quantize(copy.deepcopy(original), "iq4_nl", calibration=x[:2])
    assert output_error(model, original, x[2]) < output_error(uniform, original, x[2]) / 4


def test_a_layer_that_calibration_does_not_reach_is_not_starved():
    model = quantize(Branches(1, 1, None, 0), 4.5, inputs(64))
    assert all(stored_bits(layer) > 4 for layer in model.layers)


def test_a_model_without_gradients_gets_even_errors():
    model = Branches(1, 8)
    model.register_forward_hook(lambda module, given, output: output.argmax(-1))
    with pytest.warns(UserWarning, match="equally sensitive"):
        quantize(model, 4.5, inputs(64))
    assert all(4 < stored_bits(layer) < 5 for layer in model.layers)


@pytest.mark.filterwarnings("error:every layer counts")
def test_the_result_is_the_same_whatever_the_state_of_autograd():
    first, second = mlp(64, 96, 32), mlp(64, 96, 32).requires_grad_(False)
    with torch.inference_mode():
        third = mlp(64, 96, 32)
    first[0].bias.grad = torch.ones(96)
    random_state = torch.get_rng_state()
    quantize(first, 3.5, inputs(64))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(first[0].bias.grad, torch.ones(96)) and first[2].bias.grad is None
    torch.manual_seed(5)
    with torch.inference_mode():
        quantize(second, 3.5, inputs(64))
    for other in second, quantize(third, 3.5, inputs(64)):
        torch.testing.assert_close(first.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("bits", [1.5, 4.5])
@pytest.mark.parametrize("value", [0, 0.25, -1e-25])
def test_constant_weights(value, bits):
    model = mlp(64, 64, 32)
    for layer in model[::2]:
        nn.init.constant_(layer.weight, value)
    assert stored_bits(quantize(model, bits, inputs(64))) <= bits
    found = fpgen.decode(model[0].packed())
    torch.testing.assert_close(found, torch.full((64, 64), float(value)), rtol=0.04, atol=1e-35)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_an_empty_weight_takes_no_bits():
    model = Branches(1, None)
    model.layers[1] = nn.Linear(64, 0)
    assert 4.4 < stored_bits(quantize(model, 4.6, inputs(64))) <= 4.6


def test_weights_that_are_not_finite_are_refused():
    model = mlp(32, 32, 32)
    model[2].weight.data[3, 4] = math.inf
    with pytest.raises(ValueError, match=r"`2\.weight`"):
        quantize(model, 4, inputs(32))


def test_rows_far_below_an_outlier_get_scales_that_reach_them():
    original = mlp(256, 128)[:1]
    original[0].weight.data[77, 5] = 500
    model = quantize(copy.deepcopy(original), 4.5, inputs(256))
    errors = (fpgen.decode(model[0].packed()) - original[0].weight)[:77]
    assert errors.norm() < 0.15 * original[0].weight[:77].norm()


def test_a_table_fits_the_important_elements():
    generator = torch.Generator().manual_seed(0)
    wanted = torch.tensor([-127.0, -90, -50, -28, 0, 15, 40, 70])
    values = wanted[torch.randint(8, (256, 32), generator=generator)]
    values[:, 0] = -127
    importance = torch.ones(256, 32)
    values[:, 16:], importance[:, 16:] = 120 * torch.rand(256, 16, generator=generator) - 60, 1e-4
    values *= torch.randn(256, 1, generator=generator)
    np.testing.assert_allclose(fit_table([Blocks(values, importance)], 3), wanted, atol=1)


def test_a_fitted_table_beats_iq4_nl_on_weights_with_long_tails():
    torch.manual_seed(0)
    values = torch.distributions.StudentT(2.5).sample((1024, 32))
    table = fit_table([Blocks(values[:512], torch.ones(512, 32))], 4)
    rival = fpgen.Format("iq4_nl")
    fitted = fpgen.Format(**rival.spec | {"element": {"kind": "table", "values": table}})
    ours, theirs = ((fpgen.round(values, f) - values)[512:].square().sum() for f in (fitted, rival))
    assert ours < 0.8 * theirs


def test_sizes_are_those_of_real_arrays():
    tables = {width: list(range(2**width)) for width in range(1, 6)}
    for bits, columns in (2.5, 37), (7, 64), (15, 131):
        extent = Extent(5, columns, 1)
        for candidate in candidates_for([extent], bits, "bf16"):
            packed = fpgen.encode(np.ones((5, columns), np.float32), candidate.format(tables))
            assert candidate.bytes_of(extent) == packed.nbytes


def test_the_knapsack_is_near_the_best_and_uses_few_formats():
    random = np.random.default_rng(0)
    widths = np.arange(8, 33)
    for _ in range(5):
        counts = random.integers(1, 5, 60)
        sizes = counts[:, None] * widths
        losses = (counts * random.lognormal(0, 1.5, 60))[:, None] * 2.0 ** (-widths / 2)
        budget = int(counts.sum() * random.uniform(14, 24))
        best = np.zeros(budget + 1)  # by dynamic programming, with any number of formats
        for row in zip(sizes, losses, strict=True):
            padded = np.concatenate([np.full(200, np.inf), best])
            options = zip(*row, strict=True)
            best = np.min([padded[200 - size : -size] + loss for size, loss in options], 0)
        chosen = np.arange(60), allocate(losses, sizes, budget)
        assert sizes[chosen].sum() <= budget and len(set(chosen[1])) <= MAX_FORMATS
        assert losses[chosen].sum() < 1.1 * best[-1]


def test_specs_load_back_and_nothing_else_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quantize(mlp(64, 64), 4.5, inputs(64))
    assert not list(tmp_path.iterdir())
    for _ in range(2):  # the second run finds its own files
        model = quantize(Branches(1, 8, 1 / 8), 5.2, inputs(64), specs="out/specs")
    formats = {layer.format.name: layer.format for layer in model.layers}
    paths = {path.stem: path for path in (tmp_path / "out/specs").iterdir()}
    assert {name: fpgen.Format(path) for name, path in paths.items()} == formats
    assert {format.element.kind for format in formats.values()} == {"int", "table"}
    for name, path in paths.items():
        assert re.match(f"name: {name}\nkind: scaled\nelement:\n  kind: ", path.read_text())
        assert name in run_command("info", str(path))


def test_any_format_is_written_as_a_spec(tmp_path):
    formats = [*map(fpgen.Format, SHIPPED), INVENTED]
    with specs_written(tmp_path, formats):
        assert [fpgen.Format(tmp_path / f"{each.name}.yaml") for each in formats] == formats


def test_specs_replace_no_file_and_go_with_a_failed_run(tmp_path, monkeypatch):
    quantize(Branches(1, 8), 4.5, inputs(64), specs=tmp_path)
    first, *others = sorted(tmp_path.iterdir())
    first.unlink()
    others[-1].write_text("mine")
    model = Branches(1, 8)
    with pytest.raises(FileExistsError, match=others[-1].name):
        quantize(model, 4.5, inputs(64), specs=tmp_path)
    with pytest.raises(NotADirectoryError):
        quantize(model, 4.5, inputs(64), specs=others[-1] / "below")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(_quantize, "install_all", interrupt)
    with pytest.raises(KeyboardInterrupt):
        quantize(model, 4.5, inputs(64), specs=tmp_path / "new/specs")
    assert sorted(tmp_path.iterdir()) == others and others[-1].read_text() == "mine"
    assert not packed_layers(model)


def test_a_file_in_the_way_of_a_given_format_is_refused_before_calibration(tmp_path):
    (tmp_path / "nvfp4.yaml").write_text("mine")
    with pytest.raises(FileExistsError, match="nvfp4"):
        fpgen.torch.quantize(mlp(32, 32), "nvfp4", calibration=[], specs=tmp_path)


@pytest.mark.filterwarnings("error:every layer counts")
@pytest.mark.parametrize(
    "model_type",
    [case(name, is_default=name in ("gpt2", "mixtral")) for name in MODEL_TYPES.split()],
)
def test_a_language_model_keeps_its_budget_and_reloads(model_type, tmp_path):
    model = tiny_models.build(model_type)
    quantize(model, 3.5, [tiny_models.inputs_for(model)])
    assert 3.4 < stored_bits(model) <= 3.5
    model.save_pretrained(tmp_path)
    loaded = getattr(transformers, type(model).__name__).from_pretrained(tmp_path)
    assert torch.equal(tiny_models.logits_of(loaded), tiny_models.logits_of(model))
    formats = [[layer.format for layer in packed_layers(each)] for each in (model, loaded)]
    assert formats[0] == formats[1] and len(set(formats[0])) > 1
