"""Integer checkpoints, against the real compressed-tensors and transformers in both directions."""

import contextlib
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from compressed_tensors import ModelCompressor
from compressed_tensors.entrypoints.convert import AutoAWQConverter, convert_checkpoint
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from safetensors.torch import load_file, save_file

import fpgen
import fpgen.torch
import fpgen.transformers
import tiny_models
from derive_model_types import AWQ_TYPES
from support import case, run_command
from test_model_types import (
    assert_refused,
    check_loads,
    config_in,
    convert,
    documented_formats,
    load,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore:You passed `quantization_config`")

HEADS = {"num_attention_heads": 4, "num_key_value_heads": 4}
WIDE = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1} | HEADS
COMPRESSED = ("--layout", "compressed-tensors")
UP = "model.layers.0.mlp.up_proj"


def spec(folder, bits, signed, scale, block):
    """Writes a spec whose zero points are like its elements, and returns its path."""
    integer = {"kind": "int", "bits": bits, "signed": signed}
    keys = {"element": integer, "zero_point": integer, "scale": scale, "block": block}
    (folder / "asymmetric.yaml").write_text(json.dumps({"kind": "scaled"} | keys))
    return folder / "asymmetric.yaml"


def tensors_in(folder):
    return {k: x for path in folder.glob("*.safetensors") for k, x in load_file(path).items()}


def values_in(folder):
    return {
        name: fpgen.decode(x) if isinstance(x, fpgen.Packed) else x.float()
        for name, x in fpgen.load(folder, device="cpu").items()
    }


def assert_holds(found, wanted):
    torch.testing.assert_close({name: found[name] for name in wanted}, wanted, rtol=0, atol=0)


def decompressed(model, folder):
    """compressed-tensors applies the scales in the first forward call, exactly in float32."""
    lazily = transformers.CompressedTensorsConfig(dequantize=False)
    loaded = load(model, folder, dtype=torch.float32, quantization_config=lazily)
    tiny_models.logits_of(loaded)
    return loaded.state_dict()


def assert_loads_as(model, folder, wanted):
    assert_holds(decompressed(model, folder), wanted)
    # If transformers applies the scales while it loads, it rounds each product to their type.
    dtype = tensors_in(folder)[f"{UP}.weight_scale"].dtype
    rounded = {name: x.to(dtype).float() for name, x in wanted.items() if "proj.weight" in name}
    eagerly = transformers.CompressedTensorsConfig(dequantize=True)
    loaded = load(model, folder, dtype=torch.float32, quantization_config=eagerly)
    assert_holds(loaded.state_dict(), rounded)


@pytest.mark.parametrize(
    "format",
    [
        "int4_group",
        "uint4_group",
        "int8_row",
        "q4_0",
        "q8_0",
        (4, True, "bf16", 64),
        (8, False, "fp32", "row"),
    ],
    ids=str,
)
def test_transformers_loads_the_values_of_a_packed_model(format, tmp_path):
    format = format if isinstance(format, str) else spec(tmp_path, *format)
    model, source = saved(tmp_path, "llama", **WIDE)
    fpgen.torch.pack_linears(model, fpgen.Format(str(format)))
    model.save_pretrained(tmp_path / "packed")
    wanted = values_in(tmp_path / "packed")
    folder = convert(tmp_path / "packed", "out", format, *COMPRESSED)
    assert config_in(folder)["quantization_config"]["format"] == "pack-quantized"
    assert_loads_as(model, folder, wanted)
    for other in (folder, convert(source, "direct", format, "--reader", "transformers")):
        torch.testing.assert_close(values_in(other), wanted, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("model_type", "format"),
    [("llama", "nvfp4"), ("llama", "q4_0"), case("qwen3_moe", "nvfp4", is_default=False)],
)
def test_a_calibrated_model_changes_its_layout_and_no_value(model_type, format, tmp_path):
    model = tiny_models.build(model_type, **WIDE | {"num_hidden_layers": 2}).bfloat16()
    batches = [torch.randint(model.config.vocab_size, (4, 32))]
    fpgen.torch.quantize(model, format, calibration=batches, exclude="o_proj", progress=False)
    model.save_pretrained(tmp_path / "packed")
    folder = convert(tmp_path / "packed", "out", format, "--reader", "vllm")
    assert "model.layers.0.self_attn.q_proj.weight_packed" in tensors_in(folder)
    # NVFP4's tensor scale is stored as its reciprocal.
    torch.testing.assert_close(values_in(folder), values_in(tmp_path / "packed"), rtol=1e-6, atol=0)


def test_integers_get_fpgens_layout_unless_another_is_named(tmp_path):
    _, source = saved(tmp_path, "llama", **WIDE)
    for format in ("int4_group", "uint4_group", "int8_row"):
        config = config_in(convert(source, format, format))
        assert config["quantization_config"]["quant_method"] == "fpgen"


def check_ignore_list(model, folder, reference):
    """transformers reads the list only with `dequantize=False`.

    Some types' `_init_weights` then ask a packed layer for its `weight`, whoever wrote the folder,
    so that error is passed over. The weights are compared and not the logits, since the rounding
    of scales to bf16 can make a random router choose other experts.
    """
    initialize = transformers.PreTrainedModel._initialize_weights

    def initialize_unless_packed(*arguments, **keywords):
        with contextlib.suppress(AttributeError):
            initialize(*arguments, **keywords)

    lazily = transformers.CompressedTensorsConfig(dequantize=False)
    with mock.patch.object(
        transformers.PreTrainedModel, "_initialize_weights", initialize_unless_packed
    ):
        loaded = load(model, folder, quantization_config=lazily)
    tiny_models.logits_of(loaded)
    found, wanted = loaded.state_dict(), reference.state_dict()
    torch.testing.assert_close({k: found[k] for k in wanted}, wanted, rtol=2**-6, atol=1e-7)


@pytest.mark.parametrize(
    ("model_type", "variant"),
    [
        case(name, variant, is_default=name in ("gpt2", "mixtral", "t5") and variant == 0)
        for name in tiny_models.TYPES
        for variant in range(len(tiny_models.VARIANTS[name]))
    ],
)
def test_each_type_loads_integers_as_the_docs_say(model_type, variant, tmp_path):
    model, source = saved(tmp_path, model_type, variant)
    has_expert_layers = any(".experts.0." in name for name in fpgen.load(source))
    text_type = model.config.get_text_config().model_type if has_expert_layers else model_type
    documented = documented_formats(text_type, model.dtype)
    (tmp_path / "bf16.yaml").write_text("{kind: scaled, element: int4, scale: bf16, block: 32}")
    for format, is_loaded in [
        (spec(tmp_path, 4, False, "fp16", 32), "asymmetric integers" in documented),
        ("int8_row", "symmetric integers" in documented),
        (tmp_path / "bf16.yaml", documented != ["none"]),  # its scales have the model's dtype
    ]:
        if not is_loaded:
            assert_refused(source, format, *COMPRESSED, cause="Use `--layout fpgen`")
            continue
        folder = convert(source, f"out-{Path(format).stem}", format, *COMPRESSED)
        assert any(name.endswith("_packed") for name in tensors_in(folder))
        reference = check_loads(model, folder)
        if format == "int8_row":
            check_ignore_list(model, folder, reference)
    shutil.rmtree(tmp_path)


def test_an_untied_embedding_and_head_can_be_included(tmp_path):
    model, source = saved(tmp_path, "llama", tie_word_embeddings=False, **WIDE)
    folder = convert(source, "out", "uint4_group", *COMPRESSED, "--include", "*")
    assert {"lm_head.weight_packed", "model.embed_tokens.weight_packed"} < tensors_in(folder).keys()
    check_loads(model, folder)


def compress(folder, groups):
    """Saves a model through compressed-tensors, with random scales and zero points."""
    model = tiny_models.build("llama", **WIDE)
    config = QuantizationConfig(config_groups=groups, ignore=["lm_head"])
    apply_quantization_config(model, config)
    for module in model.modules():
        if scheme := getattr(module, "quantization_scheme", None):
            half = 2 ** (scheme.weights.num_bits - 1)
            module.weight_scale.data.uniform_(0.02 / half, 0.08 / half)
            if not scheme.weights.symmetric:
                module.weight_zero_point.data.random_(-half, half)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return model


def group(pattern, bits, symmetric, strategy, size=None, **keys):
    weights = {"num_bits": bits, "symmetric": symmetric, "strategy": strategy, "group_size": size}
    return {"targets": [f"re:.*{pattern}_proj"], "weights": weights} | keys


def test_what_compressed_tensors_writes_is_read_exactly(tmp_path):
    int8_inputs = {"input_activations": {"num_bits": 8, "strategy": "token", "dynamic": True}}
    groups = [
        group("q", 4, True, "group", 128),
        group("k", 4, False, "group", 32),
        group("v", 8, False, "channel"),
        group("o", 4, False, "tensor"),
        group("gate", 3, False, "group", 64),
        group("up", 8, True, "channel", **int8_inputs),
        group("down", 8, False, "group", 64, **int8_inputs),
    ]
    model = compress(tmp_path / "in", {f"g{i}": one for i, one in enumerate(groups)})
    stored = load_file(tmp_path / "in/model.safetensors")
    assert stored[f"{UP}.weight"].dtype == torch.int8
    assert sum(name.endswith("_packed") for name in stored) == 5
    wanted = decompressed(model, tmp_path / "in")
    for found in (values_in(tmp_path / "in"), values_in(convert(tmp_path / "in", "out", "fp32"))):
        assert len(found) >= 11
        assert_holds(wanted, found)


@pytest.mark.parametrize(
    "model_type", [case(name, is_default=name == "qwen2") for name in AWQ_TYPES]
)
def test_compressed_tensors_reads_the_awq_layout(model_type, tmp_path):
    model, source = saved(tmp_path, model_type, dtype=torch.float16)
    format = spec(tmp_path, 4, False, "fp16", 32)
    packed = convert(source, "own", format, "--exclude", "layers.1.mlp")
    wanted = values_in(packed)
    folder = convert(packed, "awq", format, "--layout", "awq")
    converter = AutoAWQConverter.from_pretrained(folder)
    convert_checkpoint(folder, tmp_path / "read", converter=converter, device="cpu")
    assert_loads_as(model, tmp_path / "read", wanted)
    assert_holds(values_in(folder), wanted)


def test_awq_is_written_only_for_the_tested_types(tmp_path):
    _, source = saved(tmp_path, "falcon")
    assert_refused(source, "uint4_group", "--layout", "awq", cause="known to load only these")


@pytest.mark.parametrize("is_permuted", [False, True])
def test_load_keeps_gptq_packed_unless_it_is_permuted(is_permuted, tmp_path):
    rows, columns = 1032, 1152  # more than one tile each way
    codes, zeros = torch.randint(16, (columns, rows)), torch.randint(1, 16, (columns // 128, rows))
    scales = torch.rand(zeros.shape).half()
    index = (torch.randperm(columns) if is_permuted else torch.arange(columns)) // 128
    shifts = torch.arange(0, 32, 4)
    tensors = {
        "qweight": (codes.view(-1, 8, rows) << shifts[:, None]).sum(1).int(),
        "qzeros": ((zeros - 1).view(len(zeros), -1, 8) << shifts).sum(2).int(),
        "scales": scales,
        "g_idx": index.int(),
    }
    save_file({f"{UP}.{name}": x for name, x in tensors.items()}, tmp_path / "model.safetensors")
    config = {"bits": 4, "group_size": 128, "desc_act": is_permuted, "sym": False}
    (tmp_path / "quantize_config.json").write_text(json.dumps(config))
    open_files = len(os.listdir("/proc/self/fd"))
    (weight,) = fpgen.load(tmp_path, device="cpu").values()
    assert len(os.listdir("/proc/self/fd")) == open_files
    report = json.loads(run_command("analyze", tmp_path, "--formats", "uint4_group", "--json"))
    assert (report["tensors"][0]["max_error"] > 0) == is_permuted
    if not is_permuted:
        assert weight.format == fpgen.Format("uint4_group")
        weight = fpgen.decode(weight)
    assert torch.equal(weight, ((codes - zeros[index]) * scales[index].float()).T)
