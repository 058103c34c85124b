"""Models in fpgen's layout, through from_pretrained and save_pretrained."""

import copy
import json
import subprocess
import sys
from itertools import chain
from pathlib import Path

import accelerate
import pytest
import torch
import transformers

import fpgen
import tiny_models
from fpgen.torch import PackedLinear, pack_linears
from fpgen.transformers import FpgenConfig
from support import INVENTED, case, run_command
from tiny_models import logits_of

# Between them these have plain layers, transposed ones, experts in separate and in stacked tensors,
# an encoder with a decoder, and a vision tower. The other types run in the long tests.
REPRESENTATIVE = ["gpt2", "gpt_oss", "llama", "llava", "mixtral", "t5"]


def packed_weights(model):
    found = {}
    for path, module in model.named_modules():
        own = dict(module.named_parameters(recurse=False))
        if isinstance(module, PackedLinear):
            own["weight"] = module.weight
        found |= {f"{path}.{name}": w for name, w in own.items() if getattr(w, "format", None)}
    return found


def convert(source, target, format, *options):
    if isinstance(format, fpgen.Format):
        spec = target.with_suffix(".yaml")
        spec.write_text(json.dumps(format.spec))
        format = spec
    run_command("convert", source, target, "--to", format, *options)
    return target


def load(model, folder, **keywords):
    loaded, report = type(model).from_pretrained(folder, output_loading_info=True, **keywords)
    assert not any(report.values())
    return loaded


def stored(folder):
    def parts(array):
        if not isinstance(array, fpgen.Packed):
            return array.dtype, array.shape, array.tobytes()
        return array.format, array.shape, array.transposed, fpgen.decode(array).tobytes()

    return {name: parts(array) for name, array in fpgen.load(folder).items()}


def assert_close(found, wanted):
    assert (found - wanted).norm() < 1e-4 * wanted.norm()


@pytest.mark.parametrize(
    "model_type", [case(name, is_default=name in REPRESENTATIVE) for name in tiny_models.TYPES]
)
def test_the_command_and_python_make_the_same_model(model_type, tmp_path):
    model = tiny_models.build(model_type)
    model.save_pretrained(tmp_path / "plain")
    converted = convert(tmp_path / "plain", tmp_path / "converted", INVENTED)
    wanted = logits_of(load(model, convert(converted, tmp_path / "decoded", "fp32")))
    assert (logits_of(model) - wanted).norm() > 1e-3 * wanted.norm()

    loaded = load(model, converted)
    quantised = load(model, tmp_path / "plain", quantization_config=FpgenConfig(INVENTED))
    packed = pack_linears(load(model, tmp_path / "plain"), INVENTED)
    for index, each in enumerate((loaded, quantised, packed)):
        assert_close(logits_of(each), wanted)
        assert packed_weights(each).keys() == packed_weights(loaded).keys() != set()
        each.save_pretrained(tmp_path / str(index))
        assert stored(tmp_path / str(index)) == stored(converted)


def rounded(model, packed):
    """A copy of the model with the values of the packed one's weights."""
    copied = copy.deepcopy(model)
    for name, weight in packed_weights(packed).items():
        copied.get_parameter(name).data = weight + 0
    return copied


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    model, folder = tiny_models.build("llama"), tmp_path_factory.mktemp("llama")
    model.save_pretrained(folder)
    return model, folder


# For each type of model, the formats of the default run.
KINDS = {
    "llama": ["e4m3", "nf4"],
    "gpt2": ["int8_row", "uint4_group"],
    "mixtral": ["fp8_block", "nvfp4", "q4_1"],
    "gpt_oss": ["fp8_row", "mxfp4"],
}


@pytest.mark.parametrize(
    ("model_type", "format"),
    [case(name, f, is_default=f in KINDS[name]) for name in KINDS for f in chain(*KINDS.values())],
)
def test_each_kind_of_format_loads(model_type, format, tmp_path):
    model = tiny_models.build(model_type)
    model.save_pretrained(tmp_path / "plain")
    converted = convert(tmp_path / "plain", tmp_path / "converted", format, "--layout", "fpgen")
    wanted = logits_of(load(model, convert(converted, tmp_path / "decoded", "fp32")))
    loaded = load(model, converted)
    assert_close(logits_of(loaded), wanted)
    assert {weight.format for weight in packed_weights(loaded).values()} == {fpgen.Format(format)}
    loaded.save_pretrained(tmp_path / "again")
    assert stored(tmp_path / "again") == stored(converted)


@pytest.mark.parametrize("model_type", ["gpt2", "falcon", "mixtral", "gpt_oss", "llama4_text"])
def test_the_weights_stay_packed_while_it_generates(model_type, monkeypatch):
    model = tiny_models.build(model_type)
    packed = pack_linears(copy.deepcopy(model), "mxfp4")
    assert packed.get_memory_footprint() < 0.25 * model.get_memory_footprint()
    tokens = torch.tensor([[5, 7, 9]])
    wanted = rounded(model, packed).generate(tokens, max_new_tokens=4)
    monkeypatch.delattr("fpgen.torch._matrices.Matrices.decode")
    assert torch.equal(packed.generate(tokens, max_new_tokens=4), wanted)


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm", "batched_mm"])
@pytest.mark.parametrize("model_type", ["mixtral", "gpt_oss"])
def test_each_implementation_of_experts(model_type, implementation):
    model = tiny_models.build(model_type)
    model.set_experts_implementation(implementation)
    packed = pack_linears(copy.deepcopy(model), "nvfp4")
    models = packed, rounded(model, packed)
    assert_close(*map(logits_of, models))
    inputs = tiny_models.inputs_for(model)
    for each in models:
        each(**inputs).logits.square().sum().backward()
    assert_close(*(each.get_input_embeddings().weight.grad for each in models))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model_type", ["t5", "gpt2", "mixtral"])
def test_a_narrower_dtype_leaves_the_packed_weights(model_type, dtype, tmp_path):
    model = pack_linears(tiny_models.build(model_type), "mxfp4")
    model.save_pretrained(tmp_path)
    wanted, names = logits_of(model), packed_weights(model).keys()
    for narrow in load(model, tmp_path, dtype=dtype), model.to(dtype):
        assert narrow.dtype == dtype
        assert packed_weights(narrow).keys() == names != set()
        assert (logits_of(narrow) - wanted).norm() < 0.1 * wanted.norm()


def test_shards_and_a_device_map(llama, tmp_path):
    model = pack_linears(tiny_models.build("mixtral"), "nvfp4")
    model.save_pretrained(tmp_path / "shards", max_shard_size="40KB")
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 5
    decoded = convert(tmp_path / "shards", tmp_path / "decoded", "fp32")
    for again in load(model, tmp_path / "shards", device_map="auto"), load(model, decoded):
        assert_close(logits_of(again), logits_of(model))


def test_a_base_model_loads_from_one_with_a_head(llama, tmp_path):
    model = pack_linears(copy.deepcopy(llama[0]), "mxfp4")
    model.save_pretrained(tmp_path)
    base = transformers.AutoModel.from_pretrained(tmp_path)
    assert packed_weights(base)
    assert_close(logits_of(base), logits_of(model.model))


def test_options_and_several_formats_are_saved(llama, tmp_path):
    config = FpgenConfig("mxfp4", exclude="mlp", include="lm_head", activations="mxfp8")
    model = load(*llama, quantization_config=config)
    pack_linears(model, "int8_row", activations="mxfp8")
    model.save_pretrained(tmp_path)
    again = load(model, tmp_path)
    formats = {name: weight.format.name for name, weight in packed_weights(again).items()}
    assert formats["lm_head.weight"] == "mxfp4"
    assert formats["model.layers.0.mlp.up_proj.weight"] == "int8_row"
    assert again.lm_head.activations == fpgen.Format("mxfp8")
    assert torch.equal(logits_of(again), logits_of(model))


def test_a_tied_embedding_can_be_packed(tmp_path):
    model = tiny_models.build("llama", tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "plain")
    options = "--include", "embed_tokens"
    converted = convert(tmp_path / "plain", tmp_path / "converted", INVENTED, *options)
    loaded = load(model, converted)
    assert loaded.lm_head.weight.format == INVENTED
    wanted = logits_of(load(model, convert(converted, tmp_path / "decoded", "fp32")))
    assert_close(logits_of(loaded), wanted)
    loaded.save_pretrained(tmp_path / "again")
    assert stored(tmp_path / "again") == stored(converted)


def test_it_can_be_dequantised(llama):
    model = load(*llama, quantization_config=FpgenConfig("mxfp4"))
    wanted = logits_of(model)
    assert not packed_weights(model.dequantize())
    assert_close(logits_of(model), wanted)


@pytest.mark.long  # test_files.py checks the same without a new process
def test_a_loader_that_does_not_know_fpgen_raises(llama, tmp_path):
    folders = []
    for format in "int8_row", "fp8_row", "e3m4", "mxfp4":
        folders.append(tmp_path / f"saved_{format}")
        pack_linears(copy.deepcopy(llama[0]), format).save_pretrained(folders[-1])
    for format in "int8_row", "fp8_row", "dlfloat16":
        folders.append(convert(llama[1], tmp_path / format, format, "--layout", "fpgen"))
    script = """if True:
        import sys, transformers
        for folder in sys.argv[1:]:
            try:
                transformers.AutoModelForCausalLM.from_pretrained(folder)
            except RuntimeError:
                print("raised")
    """
    result = subprocess.run([sys.executable, "-c", script, *folders], capture_output=True)
    assert result.stdout.split() == [b"raised"] * len(folders)


def test_what_version_1_converted_loads():
    folder = Path(__file__).with_name("version_1_model")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert len(packed_weights(model)) == 7
    wanted = torch.tensor(json.loads((folder / "logits.json").read_text()))
    assert_close(logits_of(model, {"input_ids": torch.tensor([[1, 2, 3]])}), wanted)


def test_what_cannot_be_packed_is_refused(llama, tmp_path):
    model, folder = llama
    with pytest.raises(ValueError, match=r"cannot pack `model\.layers.*scaled format"):
        load(model, folder, quantization_config=FpgenConfig("int8"))
    with pytest.raises(ValueError, match="name a format"):
        load(model, folder, quantization_config=FpgenConfig())
    with pytest.raises(ValueError, match="`mpl` to exclude"):
        load(model, folder, quantization_config=FpgenConfig("mxfp4", exclude="mpl"))

    fp8 = convert(folder, tmp_path / "fp8", "fp8_row")
    with_scales = transformers.CompressedTensorsConfig(dequantize=False)
    with pytest.raises(ValueError, match="already quantised"):
        pack_linears(load(model, fp8, quantization_config=with_scales), "mxfp4")
    restored = load(model, convert(fp8, tmp_path / "restored", "fp32"))
    assert_close(*(logits_of(pack_linears(m, "mxfp4")) for m in (load(model, fp8), restored)))
    offloading = {
        "device_map": {"model": "disk", "lm_head": "cpu"},
        "offload_folder": tmp_path / "offloaded",
    }
    with pytest.raises(ValueError, match="is offloaded"):
        pack_linears(load(model, folder, **offloading), "mxfp4")
    with pytest.raises(ValueError, match="cannot offload"):
        load(model, folder, quantization_config=FpgenConfig("mxfp4"), **offloading)
    with pytest.raises(ValueError, match="cannot offload"):
        load(model, convert(folder, tmp_path / "packed", INVENTED), **offloading)


def test_a_saved_format_is_not_taken_for_the_one_asked_for(llama, tmp_path):
    converted = convert(llama[1], tmp_path / "converted", INVENTED)
    with pytest.raises(ValueError, match="already quantised"):
        load(llama[0], converted, quantization_config=FpgenConfig("mxfp4"))
    config = FpgenConfig(activations="mxint8")
    layer = load(llama[0], converted, quantization_config=config).model.layers[0].mlp.up_proj
    assert (layer.format, layer.activations) == (INVENTED, fpgen.Format("mxint8"))


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "mixtral"])
def test_a_part_of_a_model_is_packed_or_saved_alone(model_type, tmp_path):
    model = tiny_models.build(model_type)
    pack_linears(
        model.get_submodule("transformer.h.1" if model_type == "gpt2" else "model.layers.1"),
        "nvfp4",
    )
    model.save_pretrained(tmp_path / "whole")
    whole = load(model, tmp_path / "whole")
    whole.base_model.save_pretrained(tmp_path / "base")
    base = load(whole.base_model, tmp_path / "base")
    for found, wanted in (whole, model), (base, model.base_model):
        assert packed_weights(found).keys() == packed_weights(wanted).keys() != set()
        assert_close(logits_of(found), logits_of(wanted))


def test_a_model_that_shares_the_config_is_saved_plain(llama, tmp_path):
    packed = load(*llama, quantization_config=FpgenConfig("mxfp4"))
    type(packed)(packed.config).save_pretrained(tmp_path)
    assert "quantization_config" not in json.loads((tmp_path / "config.json").read_text())
    assert packed.config.quantization_config == FpgenConfig("mxfp4")


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_a_state_that_is_given_is_saved_or_refused(model_type, tmp_path):
    model = pack_linears(tiny_models.build(model_type), "mxfp4")
    averaged = copy.deepcopy(model)
    averaged.get_input_embeddings().weight.data *= 2
    model.save_pretrained(tmp_path, state_dict=averaged.state_dict())
    other = pack_linears(type(model)(model.config), "mxfp4")
    with pytest.raises(ValueError, match="load it into the model"):
        model.save_pretrained(tmp_path, state_dict=other.state_dict())
    assert_close(logits_of(load(model, tmp_path)), logits_of(averaged))


def test_a_folder_that_version_1_saved_loads():
    folder = Path(__file__).with_name("version_1_saved_model")
    wanted = torch.tensor(json.loads((folder / "logits.json").read_text()))
    with pytest.raises(ValueError, match=r"FpgenConfig\(\)"):
        transformers.AutoModelForCausalLM.from_pretrained(folder)
    for config in FpgenConfig(), FpgenConfig("nvfp4"):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, quantization_config=config
        )
        assert len(packed_weights(model)) == 8
        assert_close(logits_of(model, {"input_ids": torch.tensor([[1, 2, 3]])}), wanted)


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_layer_is_unpacked_under_the_hooks_of_a_device_map(llama, is_removed):
    model = load(*llama, quantization_config=FpgenConfig("mxfp4"))
    wanted = logits_of(model)
    accelerate.hooks.attach_align_device_hook(model, execution_device="cpu")
    if is_removed:
        accelerate.hooks.remove_hook_from_submodules(model)
    assert_close(logits_of(model.dequantize()), wanted)


@pytest.fixture(params=["linear", "conv1d"])
def layer(request):
    """The layer is square, so that only the values can reveal a transposed weight."""
    torch.manual_seed(0)
    is_linear = request.param == "linear"
    layer = torch.nn.Linear(32, 32) if is_linear else transformers.Conv1D(32, 32)
    return pack_linears(torch.nn.Sequential(layer), "mxfp4")[0]


def test_a_weight_that_was_set_aside_keeps_its_values(layer):
    values, old, row = layer.weight + 0, layer.weight.data, layer.weight[3]
    layer.weight.data = torch.ones(32, 32)
    assert torch.equal(row, values[3]) and torch.equal(layer.weight, torch.ones(32, 32))
    layer.weight.data = old
    assert torch.equal(layer.weight, values)


def test_a_weight_that_was_replaced_keeps_its_values(layer):
    values, old = layer.weight + 0, layer.weight
    layer.weight = torch.nn.Parameter(torch.ones(32, 32))
    assert torch.equal(old, values)


def test_the_data_of_a_view_is_its_own(layer):
    values, view = layer.weight + 0, layer.weight.T
    view.data -= 1
    assert torch.equal(layer.weight, values - 1) and torch.equal(view, values.T - 1)
    view.data = torch.ones(4, 32)
    assert torch.equal(layer.weight, values - 1) and torch.equal(view, torch.ones(4, 32))


def test_a_copy_of_a_weight_outlasts_loading(layer):
    values, wide, view = layer.weight + 0, layer.weight.double(), layer.weight.data
    state = copy.deepcopy(layer.state_dict())
    next(t for name, t in state.items() if name.endswith("packed_weight")).zero_()
    layer.load_state_dict(state)
    assert torch.equal(wide, values.double()) and not view.any()


def test_a_tensor_that_took_a_packed_weights_data_raises(layer):
    other = torch.ones(32, 32)
    other.data = layer.weight.data
    with pytest.raises(RuntimeError, match="decoded copy"):
        other.sum()


def test_experts_that_are_stored_as_one_matrix_are_packed(tmp_path):
    config = transformers.DbrxConfig(
        d_model=32,
        n_heads=2,
        n_layers=1,
        vocab_size=tiny_models.VOCABULARY,
        attn_config={"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 1e4},
        ffn_config={"hidden_size": 32, "ffn_hidden_size": 64},
    )
    model = transformers.DbrxForCausalLM(config).eval()
    model.save_pretrained(tmp_path / "plain")
    converted = convert(tmp_path / "plain", tmp_path / "converted", INVENTED)
    pack_linears(model, INVENTED).save_pretrained(tmp_path / "packed")
    assert "transformer.blocks.0.ffn.experts.mlp.w1" in packed_weights(model)
    assert stored(tmp_path / "packed") == stored(converted)
