"""`fpgen quantize` and `fpgen evaluate`, on a tiny language model."""

import argparse
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

import fpgen.torch
import fpgen.transformers
from fpgen._command import _evaluate, _inputs, _quantize
from fpgen._command._quality import Reference, sharing_copy

COMMAND = Path(fpgen._native.__file__).with_name("bin") / "fpgen"
SETTINGS = {"FPGEN_PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"}
WORDS = [f"w{i}" for i in range(62)]
TEXT = " ".join(WORDS[i * i % 61] for i in range(150))


def fpgen_command(*arguments, status=0, **settings):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=os.environ | SETTINGS | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    return result


def tiny_llama(**sizes):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=32,
        bos_token_id=1,
        eos_token_id=0,
        initializer_range=0.15,
        **sizes,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verbs") / "tiny: é"
    tiny_llama().save_pretrained(folder)
    vocabulary = {word: i for i, word in enumerate(["<unk>", "<s>", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", unk_token="<unk>"
    ).save_pretrained(folder)
    (folder / "LICENSE").write_text("keep me")
    (folder / "pytorch_model.bin").write_text("a stale copy of the weights")
    # transformers loads this, but would refuse to save it.
    (folder / "generation_config.json").write_text('{"temperature": 0.5, "do_sample": false}')
    return folder


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def plain_figures(original, model, windows):
    """Perplexity by transformers' own loss, and KL divergence by PyTorch's."""
    loss = divergence = 0.0
    for window in windows:
        with torch.no_grad():
            p, q = original(window).logits[0, :-1], model(window, labels=window)
        loss += float(q.loss) * len(p)
        divergence += float(
            torch.nn.functional.kl_div(
                q.logits[0, :-1].log_softmax(-1), p.softmax(-1), reduction="sum"
            )
        )
    tokens = sum(window.numel() - 1 for window in windows)
    return math.exp(loss / tokens), divergence / tokens


def test_quantize_and_then_evaluate(folder, tmp_path):
    output, plot, text = tmp_path / "out", tmp_path / "plot.svg", tmp_path / "text.txt"
    text.write_bytes(b"\xef\xbb\xbf" + TEXT.replace(" w9 ", " w9\r\n").encode())
    arguments = "--bits", "4.5", "--calibration", text, "--exclude", "layers.0.mlp", "--json"
    report = json.loads(fpgen_command("quantize", folder, output, *arguments).stdout)

    assert report["layer_count"] == 11 and 4 < report["bits"] <= 4.5
    assert report["skipped_files"] == ["pytorch_model.bin"]
    assert not (output / "pytorch_model.bin").exists()
    for name in "LICENSE", "tokenizer.json", "generation_config.json":
        assert (output / name).read_bytes() == (folder / name).read_bytes()
    assert (output / "model.safetensors").stat().st_mode == (output / "config.json").stat().st_mode
    quantised = load(output)
    for format in report["formats"]:
        spec = fpgen.Format(output / format["spec_file"])
        assert all(quantised.get_submodule(name).format == spec for name in format["layers"])

    arguments = "nvfp4", output, "--text", text, "--windows", "3", "--plot", plot, "--json"
    found = json.loads(fpgen_command("evaluate", folder, *arguments).stdout)
    tokens = [2 + WORDS.index(word) for word in TEXT.split()]
    windows = [torch.tensor([[1, *tokens[i : i + 31]]]) for i in (0, 31, 62)]
    assert found["tokens"] == 93
    original = load(folder)
    models = original, fpgen.torch.pack_linears(load(folder), "nvfp4"), quantised
    for result, model in zip(found["results"], models, strict=True):
        perplexity, divergence = plain_figures(original, model, windows)
        assert result["perplexity"] == pytest.approx(perplexity, rel=1e-4)
        assert result["kl_divergence"] == pytest.approx(divergence, rel=1e-3, abs=1e-6)
    left, taken = 3 * 64 * 96, 3 * 64 * 96 + 8 * 64 * 64
    mixed = (32 * left + report["bits"] * taken) / (left + taken)
    bits = [32, 4.5 + 14 * 32 / (left + taken), mixed]
    assert [result["bits"] for result in found["results"]] == pytest.approx(bits)
    labels = [element.text for element in ElementTree.parse(plot).iter()]
    assert labels.count("nvfp4") == 2

    again = fpgen_command("quantize", output, tmp_path / "twice", "--to", "nvfp4", status=1)
    assert "already quantised" in again.stderr


def arguments_of(folder, tmp_path, **given):
    """What the command passes. Calling a task in this process saves importing PyTorch again."""
    text = tmp_path / "text.txt"
    text.write_text(TEXT)
    usual = {"model": str(folder), "output": str(tmp_path / "out"), "to": "nvfp4", "device": "cpu"}
    lists = {"variants": [], "exclude": [], "include": []}
    return argparse.Namespace(**usual | lists | {"calibration": text, "text": text} | given)


def save_with_tokenizer(model, folder, copy, **keywords):
    model.save_pretrained(copy, **keywords)
    for file in folder.glob("tokenizer*"):
        shutil.copy(file, copy)


SIZES = {"vocab_size": 64, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("kind", "sizes", "count", "layer"),
    [
        ("GPT2LMHeadModel", {}, 4, "transformer.h.0.attn.c_attn"),
        (
            "MixtralForCausalLM",
            {"intermediate_size": 32, "num_key_value_heads": 2, "num_local_experts": 3},
            6,
            "model.layers.0.mlp.experts.gate_up_proj",
        ),
        ("BertForMaskedLM", {"intermediate_size": 32}, 6, "bert.encoder.layer.0.output.dense"),
        (
            "T5ForConditionalGeneration",
            {"d_ff": 32, "num_decoder_layers": 1},
            16,
            "decoder.block.0.layer.1.EncDecAttention.k",
        ),
    ],
)
def test_other_kinds_of_model(folder, tmp_path, kind, sizes, count, layer):
    """They are in fp16, so they run in f32. What is not packed must be saved as it was."""
    kind = getattr(transformers, kind)
    torch.manual_seed(0)
    original = kind(kind.config_class(**SIZES, **sizes)).half()
    save_with_tokenizer(original, folder, tmp_path / "in", max_shard_size="20KB")
    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, y: seen.add(y.dtype) if isinstance(module, torch.nn.Embedding) else None
    ):
        report = _quantize.run(arguments_of(tmp_path / "in", tmp_path))
    assert seen == {torch.float32}
    assert report["layer_count"] == count and layer in report["formats"][0]["layers"]
    assert kind.from_pretrained(tmp_path / "out").dtype == torch.float16
    saved = safetensors.torch.load_file(tmp_path / "out/model.safetensors")
    for shard in (tmp_path / "in").glob("*.safetensors"):
        for name, tensor in safetensors.torch.load_file(shard).items():
            if f"{name}_scale" not in saved:
                assert saved[name].dtype == torch.float16 and torch.equal(saved[name], tensor)


def test_a_model_that_sees_ahead_is_not_causal():
    sizes = SIZES | {"intermediate_size": 32}
    for is_decoder in False, True:
        bert = transformers.BertLMHeadModel(transformers.BertConfig(**sizes, is_decoder=is_decoder))
        assert _inputs.is_causal(bert) == is_decoder
    assert _inputs.is_causal(transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**sizes)))


def test_too_few_bits_are_refused_before_anything_is_measured(folder, tmp_path, capsys):
    variants = [("format", "nvfp4"), ("bits", "0.5")]
    given = {"model": f"1:1:{folder}", "variants": variants, "dtype": "float32", "windows": 1}
    with pytest.raises(ValueError, match="bits"):
        _evaluate.run(arguments_of(folder, tmp_path, calibrate=False, **given))
    assert "perplexity" not in capsys.readouterr().err


@pytest.mark.parametrize("config", ["BertConfig", "GPT2Config", "T5Config"])
def test_a_tokenizer_that_transformers_makes_up_is_refused(tmp_path, config):
    getattr(transformers, config)().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="has the tokenizer's files"):
        _inputs.windows_of(TEXT, str(tmp_path), tiny_llama(), 1, 16)


def test_the_original_is_remembered_and_left_alone():
    """Granite scales its logits after the head, which a replay of the head alone would miss."""
    sizes = tiny_llama().config.to_diff_dict() | {"logits_scaling": 3.0, "model_type": "granite"}
    model = transformers.GraniteForCausalLM(transformers.GraniteConfig(**sizes)).eval()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    windows = list(torch.randint(64, (2, 1, 20)))
    calls = []
    model.model.layers[0].register_forward_hook(lambda layer, *_: calls.append(layer))
    reference = Reference(model, windows)
    assert reference.compare(model, lambda *_: None)[1:] == (0, 1)
    packed = fpgen.torch.quantize(sharing_copy(model), "mxfp4", None, windows, progress=False)
    found = reference.compare(packed, lambda *_: None)
    assert calls.count(model.model.layers[0]) == 2
    assert found[:2] == pytest.approx(plain_figures(model, packed, windows), rel=1e-3)
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())


def test_inputs_that_would_mislead_are_refused(folder, tmp_path):
    cpu = torch.device("cpu")
    shutil.copytree(folder, tmp_path / "deeper")
    tiny_llama(attention_bias=True).config.save_pretrained(tmp_path / "deeper")
    with pytest.raises(ValueError, match="must name one class"):
        _inputs.load_model(str(tmp_path / "deeper"), "auto", cpu)
    config = json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": 3}
    (tmp_path / "deeper/config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="lacks 9 of its model's weights"):
        _inputs.load_model(str(tmp_path / "deeper"), "auto", cpu)
    with pytest.raises(ValueError, match="fewer than two tokens"):
        _inputs.windows_of(" \n", str(folder), tiny_llama(), 1, 16)
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    with pytest.raises(ValueError, match="not text in UTF-8"):
        _inputs.read_text(str(tmp_path / "latin.txt"))
    with pytest.raises(ValueError, match="cannot use the device `gpu`"):
        _inputs.device_named("gpu")


def test_mistakes_are_refused_before_python_starts(folder, tmp_path):
    (tmp_path / "mine.svg").write_text("a drawing")
    out = tmp_path / "out"
    for status, message, *arguments in [
        (2, "either --to or --bits", "quantize", folder, out),
        (2, "either --to or --bits", "quantize", folder, out, "--to=nf4", "--bits=4"),
        (2, "not `4,5`", "quantize", folder, out, "--bits=4,5"),
        (2, "not `nan`", "evaluate", folder, "--bits=nan"),
        (2, "not `0`", "evaluate", folder, "--windows=0"),
        (1, "did you mean `nvfp4`", "quantize", folder, out, "--to=nvfp5"),
        (1, "did you mean `nvfp4`", "evaluate", "some/model", "nvfp5"),
        (1, "not an empty folder", "quantize", folder, tmp_path, "--to=nf4"),
        (1, "it is the input", "quantize", folder, folder, "--to=nf4"),
        (1, "with a config.json", "evaluate", folder / "model.safetensors"),
        (1, "mine.svg", "evaluate", folder, "--plot", tmp_path / "mine.svg"),
        (1, "pip install", "quantize", folder, out, "--to=nf4"),
    ]:
        result = fpgen_command(*arguments, status=status, FPGEN_PYTHON="/bin/false")
        assert message in result.stderr, arguments
    assert os.listdir(tmp_path) == ["mine.svg"]


def test_earlier_specs_are_not_mixed_with_fitted_ones(folder, tmp_path):
    (shutil.copytree(folder, tmp_path / "in") / "specs").mkdir()
    arguments = "quantize", tmp_path / "in", tmp_path / "out", "--bits=4"
    result = fpgen_command(*arguments, status=1, FPGEN_PYTHON="/bin/false")
    assert "already has `specs`" in result.stderr


def test_an_unknown_name_is_reported(tmp_path):
    result = fpgen_command("evaluate", "no/such", "--json", status=1, HF_HOME=str(tmp_path))
    assert "there is no folder `no/such`" in json.loads(result.stdout)["error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(folder, tmp_path, number):
    """A script stands in for Python, so that the signal comes while the output is half written."""
    python, started = tmp_path / "python", tmp_path / "started"
    python.write_text(
        '#!/bin/sh\nout=${6#--output=}\nmkdir "$out" && echo half >"$out/model.safetensors"\n'
        f"echo $$ >{started}.new && mv {started}.new {started}\nexec sleep 600\n"
    )
    python.chmod(0o755)
    with subprocess.Popen(
        [COMMAND, "quantize", folder, tmp_path / "out", "--to", "nf4"],
        env=os.environ | {"FPGEN_PYTHON": str(python)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.01)
        assert list(tmp_path.glob(".out*/partial/model.safetensors"))
        process.send_signal(number)
        assert process.wait() == -number
    assert sorted(os.listdir(tmp_path)) == ["python", "started"]
    assert not Path("/proc", started.read_text().strip()).exists()


@pytest.mark.long
def test_a_hub_name_and_a_model_that_cannot_sample(tmp_path):
    name, online = "distilbert/distilbert-base-uncased", {"HF_HUB_OFFLINE": "0"}
    arguments = "quantize", name, tmp_path / "out", "--to", "uint4_group"
    assert "--calibration FILE" in fpgen_command(*arguments, status=1, **online).stderr
    fpgen_command(*arguments, "--calibration", __file__, **online)
    fill = transformers.pipeline("fill-mask", str(tmp_path / "out"))
    assert fill("The capital of [MASK] is Tokyo.")[0]["token_str"] == "japan"
