"""Plain transformers must load what `fpgen convert` writes for it, and compute the same logits."""

import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import derive_model_types
import fpgen
import fpgen.transformers
import tiny_models
from derive_model_types import FORMATS, INTEGERS
from support import case, run_command
from tiny_models import logits_of

DTYPES = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}
VARIANTS = [
    case(name, index, is_default=name in ("gpt2", "llama", "mixtral", "t5") and index == 0)
    for name in tiny_models.TYPES
    for index in range(len(tiny_models.VARIANTS[name]))
]


def convert(source, name, format, *options):
    run_command("convert", source, source.with_name(name), "--to", format, *options)
    return source.with_name(name)


def assert_refused(source, format, *options, cause):
    with pytest.raises(AssertionError, match=cause):
        convert(source, "refused", format, *options)
    assert not list(source.parent.glob("*refused*"))


def saved(folder, model_type, variant=0, dtype=torch.bfloat16, **changes):
    model = tiny_models.build(model_type, variant, **changes).to(dtype)
    model.save_pretrained(folder / "model", max_shard_size="1MB")
    return model, folder / "model"


def load(model, folder, **keywords):
    loaded, report = type(model).from_pretrained(folder, output_loading_info=True, **keywords)
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]
    return loaded


def config_in(folder):
    return json.loads((folder / "config.json").read_text())


def error_of(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


def check_loads(model, folder, inputs=None):
    """Compares with a reference that holds the exactly dequantised weights, and returns that."""
    reference = load(model, convert(folder, f"{folder.name}-fp32", "fp32"), dtype=model.dtype)
    loaded = load(model, folder)
    # compressed-tensors dequantises NVFP4 and MX in bf16, and nothing else may differ.
    torch.testing.assert_close(loaded.state_dict(), reference.state_dict(), rtol=2**-7, atol=1e-7)
    assert error_of(logits_of(loaded, inputs), logits_of(reference, inputs)) < 0.02
    return reference


def check_layer_names(model, folder, reference):
    """Checks the config's `ignore` list, which transformers uses only if it keeps the scales."""
    lazily = transformers.CompressedTensorsConfig(dequantize=False)
    loaded = load(model, folder, quantization_config=lazily)
    assert error_of(logits_of(loaded), logits_of(reference)) < 0.05


def documented_formats(model_type, dtype):
    """A cell of the table lists formats, and in brackets any dtypes that the model must have."""
    table = derive_model_types.DOCS.read_text().partition(derive_model_types.TABLE_HEAD)[2]
    rows = [line.strip("| ").split(" | ") for line in table.partition("\n\n")[0].splitlines()]
    (cell,) = [row[1] for row in rows if model_type in row[0].split(", ")]
    items = [item.partition(" (") for item in cell.split(", ")]
    names = [name for name, _, dtypes in items if not dtypes or DTYPES[dtype] in dtypes]
    return FORMATS + INTEGERS if "all" in names else names


def check_type(folder, model_type, variant, dtype):
    model, source = saved(folder, model_type, variant, dtype)
    has_expert_layers = any(".experts.0." in name for name in fpgen.load(source))
    text_type = model.config.get_text_config().model_type if has_expert_layers else model_type
    original = logits_of(model)
    for format in FORMATS:
        if format not in documented_formats(text_type, dtype):
            assert_refused(source, format, cause="Use `--layout fpgen`")
            continue
        reference = check_loads(model, convert(source, format, format))
        assert 0 < error_of(logits_of(reference), original) < 0.7, format
        if format == "fp8_row" and dtype == torch.bfloat16:
            check_layer_names(model, folder / format, reference)
    shutil.rmtree(folder)


@pytest.mark.long  # it builds every type of model
def test_the_data_and_the_docs_are_what_the_script_derives():
    data = derive_model_types.derive()
    assert len(data["types"]) >= 40
    assert derive_model_types.text_of(data) == derive_model_types.DATA.read_text()
    table = derive_model_types.table_of(data)
    assert derive_model_types.docs_with(table) == derive_model_types.DOCS.read_text()


@pytest.mark.parametrize(("model_type", "variant"), VARIANTS)
def test_each_format_loads_as_the_docs_say(model_type, variant, tmp_path):
    check_type(tmp_path, model_type, variant, torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(
    "model_type", [case(name, is_default=name == "mixtral") for name in tiny_models.TYPES]
)
def test_other_dtypes_load(model_type, dtype, tmp_path):
    check_type(tmp_path, model_type, 0, dtype)


@pytest.mark.parametrize(
    "model_type",
    [case(name, is_default=name == "llama") for name in derive_model_types.WHOLE_TYPES],
)
def test_an_untied_embedding_and_head_can_be_included(model_type, tmp_path):
    model, source = saved(tmp_path, model_type, tie_word_embeddings=False)
    for format in FORMATS:
        folder = convert(source, format, format, "--include", "*")
        reference = check_loads(model, folder)
        for name in ("lm_head.weight", "model.embed_tokens.weight"):
            assert not torch.equal(reference.get_parameter(name), model.get_parameter(name))


def test_a_tied_embedding_stays_as_it_is(tmp_path):
    model, source = saved(tmp_path, "llama", tie_word_embeddings=True)
    folder = convert(source, "out", "fp8_row", "--include", "embed*", "--include", "lm_head")
    reference = check_loads(model, folder)
    check_layer_names(model, folder, reference)
    assert torch.equal(reference.lm_head.weight, model.lm_head.weight)


@pytest.mark.parametrize(
    "options",
    [
        ["fp8_row", "--exclude", "vision_tower"],
        ["fp8_row", "--exclude", "model.language_model.layers.1"],  # its name once loaded
        ["mxfp8"],  # whose blocks do not divide the tower's width
    ],
)
def test_renamed_layers_can_be_left(options, tmp_path):
    tower = {"model_type": "clip_vision_model", "hidden_size": 144, "num_attention_heads": 4}
    model, source = saved(tmp_path, "llava", vision_config=tower)
    folder = convert(source, "out", *options)
    check_layer_names(model, folder, check_loads(model, folder))


def test_experts_are_left_only_where_they_then_load(tmp_path):
    model, source = saved(tmp_path, "mixtral")
    model.save_pretrained(tmp_path / "stacked", save_original_format=False)
    for format in FORMATS:
        check_loads(model, convert(tmp_path / "stacked", f"stacked-{format}", format))
        if format.endswith("fp4"):
            assert_refused(source, format, "--exclude", "experts", cause="unquantised experts")
        else:
            check_loads(model, convert(source, format, format, "--exclude", "experts"))
    assert_refused(source, "fp8_row", "--exclude", "w2", cause="only one would be converted")


def test_another_head_finds_its_layers(tmp_path):
    model, source = saved(tmp_path, "bert")
    folder = convert(source, "out", "fp8_row", "--exclude", "layer.0")
    lazily = transformers.CompressedTensorsConfig(dequantize=False)
    inputs = tiny_models.inputs_for(model)
    headless = transformers.BertModel.from_pretrained(folder, quantization_config=lazily)
    assert error_of(logits_of(headless, inputs), logits_of(model.bert, inputs)) < 0.05
    classifier = transformers.BertForSequenceClassification
    assert (
        logits_of(classifier.from_pretrained(folder, quantization_config=lazily)).isfinite().all()
    )


def test_an_encoder_decoder_generates_at_once(tmp_path):
    model, source = saved(tmp_path, "t5")
    folder = convert(source, "out", "fp8_row")
    inputs = tiny_models.inputs_for(model)
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    found, wanted = (
        torch.cat(one.generate(inputs["input_ids"], decoder_start_token_id=1, **options).logits)
        for one in (load(model, folder), check_loads(model, folder))
    )
    assert error_of(found, wanted) < 0.02


def is_ignored_by_vllm(name, folder):
    return any(
        re.match(entry[3:], name) if entry.startswith("re:") else entry == name
        for entry in config_in(folder)["quantization_config"]["ignore"]
    )


@pytest.mark.parametrize("is_stacked", [False, True])
def test_vllm_finds_experts_converted_or_listed(is_stacked, tmp_path):
    model = tiny_models.build("qwen3_moe").bfloat16()
    model.save_pretrained(tmp_path / "model", save_original_format=not is_stacked)
    folder = convert(tmp_path / "model", "out", "nvfp4", "--reader", "vllm")
    tensors, mlp = load_file(folder / "model.safetensors"), "model.layers.1.mlp"
    assert is_ignored_by_vllm(f"{mlp}.gate", folder)
    assert not is_ignored_by_vllm("model.layers.0.mlp.gate_proj", folder)
    for projection in ("gate_proj", "up_proj", "down_proj"):
        name = f"{mlp}.experts.0.{projection}"
        assert is_ignored_by_vllm(name, folder) == is_stacked
        assert (f"{name}.weight_packed" in tensors) != is_stacked


def test_vllm_gets_only_what_it_can_run(tmp_path):
    _, source = saved(tmp_path, "mixtral")
    assert_refused(source, "nvfp4", cause="or `--reader vllm`")
    assert_refused(source, "fp8_row", "--reader", "vllm", cause="or `--reader transformers`")
    assert_refused(source, "nvfp4", "--reader", "vllm", "--exclude", "k_proj", cause="it fuses")
    folder = convert(source, "out", "nvfp4", "--reader", "vllm")
    tensors = {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}
    experts = "model.layers.0.block_sparse_moe.experts"
    scales = [
        float(tensors[f"{experts}.{n}.weight_global_scale"]) for n in ("0.w1", "0.w3", "1.w1")
    ]
    assert scales[0] == scales[1] != scales[2]


def test_vllm_gets_blocks_only_where_they_can_be_joined(tmp_path):
    _, source = saved(tmp_path, "llama", intermediate_size=256)
    options = ("fp8_block", "--reader", "vllm")
    assert_refused(source, *options, cause="ends inside a block of 128 rows")
    folder = convert(source, "out", *options, "--exclude", "self_attn", "--exclude", "down_proj")
    assert "model.layers.0.mlp.up_proj.weight_scale" in load_file(folder / "model.safetensors")


def test_a_refusal_names_the_part_at_fault(tmp_path):
    _, source = saved(tmp_path, "llava", vision_config={"model_type": "dinov2"})
    assert_refused(source, "fp8_row", cause="quantised `dinov2` models")


def test_gpt_oss_loads_once_its_mxfp4_is_restored(tmp_path):
    model = tiny_models.build("gpt_oss").bfloat16()
    model.save_pretrained(tmp_path / "model")
    tensors = load_file(tmp_path / "model/model.safetensors")
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values = torch.cat([values, -values])
    for name, stack in model.named_parameters():
        if stack.ndim == 3:
            experts, inputs, outputs = tensors.pop(name).shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16))
            scales = torch.randint(119, 122, (experts, outputs, inputs // 32))
            tensors |= {f"{name}_blocks": blocks.byte(), f"{name}_scales": scales.byte()}
            codes = torch.stack([blocks % 16, blocks // 16], -1).flatten(-2)
            stack.data = (
                (values[codes] * 2.0 ** (scales[..., None] - 127))
                .flatten(-2)
                .mT.bfloat16()
                .contiguous()
            )
    save_file(tensors, tmp_path / "model/model.safetensors", {"format": "pt"})
    config = config_in(tmp_path / "model") | {"quantization_config": {"quant_method": "mxfp4"}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))

    assert_refused(tmp_path / "model", "mxfp4", cause="Use `--layout fpgen`")
    packed = convert(
        tmp_path / "model", "packed", "mxfp4", "--layout", "fpgen", "--exclude", "self_attn"
    )
    for source in (tmp_path / "model", packed):
        restored = load(model, convert(source, f"{source.name}-bf16", "bf16"))
        torch.testing.assert_close(restored.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert error_of(logits_of(load(model, packed)), logits_of(model)) < 0.05


@pytest.mark.parametrize("model_type", ["openai-gpt", "granitemoeshared", "exaone4"])
def test_an_unknown_type_gets_fpgens_layout_or_none(model_type, tmp_path):
    config = tiny_models.shrunk(transformers.CONFIG_MAPPING[model_type], {})
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    cause = f"does not know the model type `{model_type}`. Use `--layout fpgen`"
    assert_refused(tmp_path / "model", "fp8_row", cause=cause)
    folder = convert(tmp_path / "model", "out", "fp8_row", "--layout", "fpgen")
    inputs = tiny_models.inputs_for(model)
    wanted = logits_of(load(model, convert(folder, "restored", "fp32")), inputs)
    assert error_of(logits_of(load(model, folder), inputs), wanted) < 1e-4
    assert 0 < error_of(wanted, logits_of(model, inputs)) < 0.1


@pytest.mark.parametrize("model_type", ["gpt2", "gpt_oss", "mixtral", "whisper"])
def test_any_choice_of_tensors_loads_in_fpgens_layout(model_type, tmp_path):
    model, source = saved(tmp_path, model_type, dtype=torch.float32)
    for index, options in enumerate((["--include", "*"], ["--exclude", "0"])):
        folder = convert(source, f"out{index}", "fp8_block", "--layout", "fpgen", *options)
        wanted = logits_of(load(model, convert(folder, f"restored{index}", "fp32")))
        assert error_of(logits_of(load(model, folder)), wanted) < 1e-4


@pytest.mark.parametrize("model_type", ["gpt2", "gpt_oss"])
@pytest.mark.parametrize("format", ["fp8_tensor", "fp8_block", "int4_group"])
def test_analyze_predicts_what_convert_does(model_type, format, tmp_path):
    model, source = saved(tmp_path, model_type, dtype=torch.float32)
    report = run_command("analyze", source, "--matrices", "--formats", format, "--json")
    options = ("--to", format, "--layout", "fpgen", "--json")
    written = json.loads(run_command("convert", source, tmp_path / "out", *options))["tensors"]
    sizes = {row["name"]: row["bytes_out"] for row in written if row["converted"]}
    restored = load(model, convert(tmp_path / "out", "restored", "fp32"))
    rows = json.loads(report)["tensors"]
    assert {row["tensor"]: row["bytes"] for row in rows} == sizes != {}
    for row in rows:
        error = restored.state_dict()[row["tensor"]] - model.state_dict()[row["tensor"]]
        assert row["max_error"] == pytest.approx(float(error.abs().max()), rel=1e-5)


def real_inputs(model, name):
    if model.main_input_name == "input_features":
        tone = torch.sin(torch.arange(16000) * 0.17).numpy()
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
        inputs = dict(extractor(tone, sampling_rate=16000, return_tensors="pt"))
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        inputs = {"input_ids": tokenizer("The capital of France is", return_tensors="pt").input_ids}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([[model.config.decoder_start_token_id]])
    return inputs


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "distilbert/distilbert-base-uncased",
        "google/flan-t5-small",
        "openai/whisper-tiny",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_a_real_model_loads(name, tmp_path):
    source = tmp_path / "model"
    source.mkdir()
    for file in ("config.json", "model.safetensors"):  # as published, and not saved again
        (source / file).symlink_to(transformers.utils.cached_file(name, file))
    model_type = config_in(source)["model_type"]
    model = tiny_models.usual_class(model_type).from_pretrained(source)
    inputs = real_inputs(model, name)
    for format in FORMATS:
        if format in documented_formats(model_type, model.dtype):
            reference = check_loads(model, convert(source, "out", format), inputs)
        else:
            assert_refused(source, format, cause="Use `--layout fpgen`")
            folder = convert(source, "out", format, "--layout", "fpgen")
            reference = load(model, convert(folder, "out-fp32", "fp32"))
            found = logits_of(load(model, folder), inputs)
            assert error_of(found, logits_of(reference, inputs)) < 1e-4
        # Four bits cost these small models much accuracy, so judge the rounding by the weights.
        restored = reference.state_dict()
        errors = [
            error_of(restored[k].float(), w.float())
            for k, w in model.state_dict().items()
            if w.any()
        ]
        assert 0 < max(errors) < (0.25 if format.endswith("fp4") else 0.05), format
        for folder in tmp_path.glob("out*"):
            shutil.rmtree(folder)
