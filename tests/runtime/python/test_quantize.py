"""fpgen.torch.quantize: its batches, the layers that it reaches, and what it leaves behind."""

import copy
import gc
import itertools
import math
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pydoc_data.topics import topics

import pytest
import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils.data import DataLoader, TensorDataset
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import fpgen
import tiny_models
from fpgen.torch import (
    PackedLinear,
    PackedMatrix,
    _calibration,
    _passes,
    _sampling,
    _statistics,
    pack_linears,
    sample_calibration,
)
from fpgen.torch._batches import read_batches
from fpgen.torch._selection import select_weights
from fpgen.torch._snapshot import in_eval_mode
from support import case, normal
from tiny_models import logits_of

WIDTH = 48


def inputs(count, seed=0):
    """They lie near a subspace, which is what error feedback gains from."""
    x = normal(count, 6, seed=seed) @ normal(6, WIDTH, seed=99)
    return torch.from_numpy(x + 0.2 * normal(count, WIDTH, seed=seed + 50))


X, HELD_OUT = inputs(512), inputs(256, seed=1)


def mlp():
    torch.manual_seed(0)
    layers = nn.Linear(WIDTH, 70), nn.BatchNorm1d(70), nn.Dropout(), nn.ReLU(), nn.Linear(70, 20)
    return nn.Sequential(*layers)


def quantize(model, calibration=None, format="nvfp4", **keywords):
    """Works on a copy."""
    keywords = {"calibration": calibration, "progress": False} | keywords
    return fpgen.torch.quantize(copy.deepcopy(model), format, **keywords)


def values_of(model):
    layers = [layer for layer in model.modules() if isinstance(layer, PackedMatrix)]
    return torch.cat([fpgen.decode(layer.packed()).flatten() for layer in layers])


@torch.no_grad()
def relative_error(model, quantised, run=lambda model: model(HELD_OUT), format="nvfp4"):
    """The error in the outputs, as a share of that of rounding to nearest."""
    nearest = pack_linears(copy.deepcopy(model), format)
    wanted, *found = (run(each.eval()).float() for each in (model, quantised, nearest))
    return float((found[0] - wanted).norm() / (found[1] - wanted).norm())


def layers_seen(model, calibration):
    """What the calibration finds for each weight, if nothing is quantised."""
    layers, weights = [], select_weights(model, (), ())
    batches = read_batches(model, calibration)
    in_eval_mode(model, lambda: _calibration.calibrate(model, weights, batches, layers.append))
    return {layer.weight.name: layer.statistics for layer in layers}


def state_of(model):
    """The identity of everything that the modules hold, and the values of their tensors."""
    own = [
        (type(m), {k: list(v.items()) if isinstance(v, dict) else v for k, v in vars(m).items()})
        for m in model.modules()
    ]
    tensors = [(id(t), t.tolist()) for t in itertools.chain(model.parameters(), model.buffers())]
    process = threading.active_count(), is_in_torch_dispatch_mode(), torch.is_grad_enabled()
    return repr(own), tensors, process


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "uint4_group", "fp8_block", "e4m3"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_it_halves_the_error_on_new_inputs(format, dtype):
    model = mlp().to(dtype)
    quantised = quantize(model, X.split(128), format)
    assert isinstance(quantised[0], PackedLinear) and quantised[4].format == fpgen.Format(format)
    assert relative_error(model, quantised, lambda m: m(HELD_OUT.to(dtype)), format) < 0.6


def test_it_works_in_place_and_keeps_modes_statistics_and_old_storage():
    model = mlp()
    model[2].eval()
    weight = model[0].weight
    old, random_state = weight.clone(), torch.get_rng_state()
    assert fpgen.torch.quantize(model, "nvfp4", calibration=X, progress=False) is model
    assert [layer.training for layer in model] == [True, True, False, True, True]
    assert model[1].num_batches_tracked == 0 and weight.equal(old)
    assert torch.get_rng_state().equal(random_state)


def test_every_kind_of_batch_gives_the_same_model():
    model, batches = mlp(), X.split(128)

    def reusing_a_buffer():
        buffer = torch.empty_like(batches[0])
        return (buffer.copy_(batch) for batch in batches)

    wanted = values_of(quantize(model, batches))
    for calibration in (
        reusing_a_buffer(),
        [(batch,) for batch in batches],
        [{"input": batch} for batch in batches],
        [batch.double().numpy() for batch in batches],
        DataLoader(TensorDataset(X, torch.zeros(len(X))), batch_size=128),
    ):
        assert values_of(quantize(model, calibration)).equal(wanted)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert values_of(quantize(model, batches)).equal(wanted)


class Residual(nn.Module):
    def __init__(self, depth=6):
        super().__init__()
        torch.manual_seed(0)
        self.up = nn.ModuleList(nn.Linear(WIDTH, 96) for _ in range(depth))
        self.down = nn.ModuleList(nn.Linear(96, WIDTH) for _ in range(depth))

    def forward(self, x):
        for up, down in zip(self.up, self.down, strict=True):
            x = x + down(up(x).tanh())
        return x


def test_later_layers_correct_the_errors_of_earlier_ones(monkeypatch):
    model = Residual()
    corrected = relative_error(model, quantize(model, X))
    monkeypatch.setattr(_statistics, "_RESIDUAL_SHARE", 0)
    without_residuals = relative_error(model, quantize(model, X))
    monkeypatch.setattr(_calibration._Walk, "_errors", lambda *_: None)
    assert corrected < 0.97 * without_residuals
    assert corrected < 0.97 * relative_error(model, quantize(model, X))


class Unusual(nn.Module):
    """It has a layer that runs twice, a tied pair, a branch on the data and an unused layer."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        for name in "twice", "tied", "twin", "rare", "unused", "last":
            self.add_module(name, nn.Linear(WIDTH, WIDTH, bias=False))
        self.twin.weight = self.tied.weight

    def forward(self, x):
        self.kept = x.relu_()  # interleaved passes must each see their own
        x = self.twin(self.tied(self.twice(self.twice(x).sin())).cos())
        x = self.rare(x) if len(x) < 100 else x
        return nn.functional.linear(x * self.kept, self.last.weight)


def hessian_of(inputs):
    """No token counts for more than one of median length in its batch."""
    total = 0
    for x in inputs:
        norms = x.norm(dim=1, keepdim=True)
        x = x * (norms.median() / norms).clamp(max=1)
        total = total + x.T @ x
    return total / sum(map(len, inputs))


@torch.no_grad()
def test_the_statistics_are_those_of_every_use():
    model, batches = Unusual(), [X[:200], X[200:400], X[400:450]]
    found = layers_seen(model, batches)
    assert not hasattr(model, "kept") and X.min() < 0
    seen = {name: [] for name in ("twice", "tied", "rare", "last")}
    for name in "twice", "tied", "twin", "rare":
        note = seen[name.replace("twin", "tied")].append
        model.get_submodule(name).register_forward_pre_hook(lambda _, args, f=note: f(args[0]))
    for batch in batches:
        seen["last"].append(model(batch.clone()).double() @ model.last.weight.double().inverse().T)
    for name, uses in seen.items():
        hessian, wanted = found[f"{name}.weight"][0].hessian, hessian_of(uses).float()
        torch.testing.assert_close(hessian, wanted, rtol=0, atol=1e-3 * float(wanted.max()))
    assert found["unused.weight"] == [None]


def test_shared_and_unreached_layers_are_packed():
    model = Unusual()
    quantised = quantize(model, X.split(128))
    assert quantised.twin.weight is quantised.tied.weight
    assert relative_error(model, quantised, lambda m: m(HELD_OUT.clone())) < 0.8
    searched = fpgen.round(model.unused.weight.detach(), "nvfp4", scale_rule="search")
    assert fpgen.decode(quantised.unused.packed()).equal(searched)


def test_pytorchs_fused_transformer_layer_is_calibrated():
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 64, batch_first=True)
    padding = torch.arange(32) >= torch.tensor([[32], [20]] * 8)
    found = layers_seen(layer, {"src": X.view(16, 32, WIDTH), "src_key_padding_mask": padding})
    assert len(found) == 3 and all(statistics[0] for statistics in found.values())
    square = {"src": X[:256].view(16, 16, WIDTH), "src_key_padding_mask": padding[:, 16:]}
    with pytest.raises(ValueError, match="not `batch_first`"):
        quantize(nn.TransformerEncoderLayer(WIDTH, 4, 64), square)


class Sorting(Residual):
    """The least error in a layer changes the order of its tokens, as in expert-choice routing."""

    def forward(self, x):
        x = self.down[0](self.up[0](x))
        return self.up[1](x[(x[:, 0] * 1e4).sin().argsort()])


def test_tokens_in_another_order_are_not_taken_for_errors():
    model = Sorting(2)
    nn.init.zeros_(model.up[0].bias)
    x = torch.from_numpy(normal(1024, WIDTH))
    weight = model.up[1].weight
    assert (quantize(model, x).up[1].weight - weight).norm() < 0.16 * weight.norm()


class Noisy(Residual):
    def forward(self, x):
        x = self.up[0](x)
        return self.down[0](x + 0.7 * torch.randn_like(x))


def test_a_models_own_noise_is_not_taken_for_errors():
    model, random_state = Noisy(1), torch.get_rng_state()
    quantised = quantize(model, X.split(128), "q8_0")
    assert torch.get_rng_state().equal(random_state)
    weight = model.down[0].weight
    assert (quantised.down[0].weight - weight).norm() < 0.01 * weight.norm()


class Heads(Residual):
    def forward(self, x):
        return [up(x) for up in self.up]


@torch.no_grad()
def test_a_tensor_scale_is_not_shared_with_a_weight_that_it_would_ruin():
    model = Heads(3)
    model.up[1].weight /= 50
    model.up[2].weight /= 1e7
    quantised = quantize(model, X)
    first, second, third = (float(layer.packed().tensor_scale) for layer in quantised.up)
    assert first == second > third
    weight = model.up[2].weight
    assert (quantised.up[2].weight - weight).norm() < 0.16 * weight.norm()


def test_a_model_that_is_partly_packed_or_runs_in_inference_mode():
    model = pack_linears(mlp(), "int8_row", exclude="4")
    model.forward = torch.inference_mode()(model.forward)
    assert layers_seen(model, X)["4.weight"][0] is not None
    fpgen.torch.quantize(model, "nvfp4", calibration=X, progress=False)
    assert [model[0].format.name, model[4].format.name] == ["int8_row", "nvfp4"]


@pytest.mark.parametrize(
    "calibration",
    [X[:1], X[:1].expand(300, -1), X * (torch.arange(WIDTH) % 2), X * 0, X * 1e-30, X * 1e17],
    ids=["one_token", "rank_one", "dead_inputs", "zeros", "tiny", "huge"],
)
def test_poor_statistics_give_sound_weights(calibration):
    model = mlp()
    quantised = quantize(model, calibration)
    for index in 0, 4:
        weight = model[index].weight
        assert (quantised[index].weight - weight).norm() < 0.16 * weight.norm()


def with_nan(model, name):
    with torch.no_grad():
        model.get_parameter(name).view(-1)[3] = math.nan
    return model


@pytest.mark.parametrize(
    ("make", "calibration", "error", "message"),
    [
        (mlp, [X, X / 0], ValueError, "batch 1 holds NaN or Inf"),
        (lambda: with_nan(mlp(), "4.weight"), X, ValueError, "`4.weight` holds NaN"),
        (lambda: with_nan(mlp(), "0.bias"), X, ValueError, "inputs of `4.weight` hold NaN"),
        (nn.ReLU, X, ValueError, "no torch.nn.Linear"),
        (mlp, None, ValueError, "pass some batches"),
        (mlp, [], ValueError, "is empty"),
        (mlp, ["some text"], TypeError, "holds no tensor"),
        (mlp, itertools.repeat(X[:1]), ValueError, "more than 4096 batches"),
        (mlp, [X, X[:, :5]], RuntimeError, "cannot be multiplied"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(make, calibration, error, message):
    model = make()
    before = repr(state_of(model))
    with pytest.raises(error, match=message):
        fpgen.torch.quantize(model, "nvfp4", calibration=calibration, progress=False)
    assert repr(state_of(model)) == before


def run_interrupted(model, line):
    """Interrupts the call at this line of those that fpgen.torch runs, and counts the lines."""
    count = itertools.count()

    def trace(frame, event, argument):
        if "/fpgen/torch/" not in frame.f_code.co_filename:
            return None
        if event == "line" and frame.f_code.co_name[0] != "<" and next(count) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        fpgen.torch.quantize(model, "nvfp4", calibration=X[:8].split(4), progress=False)
    finally:
        sys.settrace(None)
    return next(count)


@pytest.mark.parametrize("tries", [case(60, is_default=True), case(3000, is_default=False)])
def test_an_interruption_at_any_line_changes_nothing(tries):
    run_interrupted(Residual(1), -1)  # fills the caches
    lines = run_interrupted(Residual(1), -1) - 1  # at the last one, the model is packed
    model = Residual(1)
    before = state_of(model)
    for line in range(lines - 1, 0, -max(lines // tries, 1)):
        with pytest.raises(KeyboardInterrupt):
            run_interrupted(model, line)
        assert state_of(model) == before, line


def test_more_interruptions_do_not_stop_the_cleanup(monkeypatch):
    model, close, presses = Residual(1), _passes.Pass.close, []
    before = state_of(model)

    def press_three_more_times(label, done, total):
        if done:
            presses.extend([KeyboardInterrupt] * 3)
            raise KeyboardInterrupt

    def interrupted_close(self):
        close(self)
        if presses:
            raise presses.pop()

    monkeypatch.setattr(_passes.Pass, "close", interrupted_close)
    with pytest.raises(KeyboardInterrupt):
        fpgen.torch.quantize(
            model, "nvfp4", calibration=X.split(128), progress=press_three_more_times
        )
    assert not presses and state_of(model) == before


def test_calls_from_two_threads_leave_pytorch_as_it_was():
    model = mlp()
    wanted = values_of(quantize(model, X.split(64)))
    with ThreadPoolExecutor(2) as pool:
        for quantised in pool.map(lambda _: quantize(model, X.split(64)), range(4)):
            assert values_of(quantised).equal(wanted)
    assert not is_in_torch_dispatch_mode()


def test_activations_and_float_weights_are_freed_without_the_garbage_collector():
    model = Residual(2)
    watched = [weakref.ref(layer.weight) for layer in (*model.up, *model.down)]
    model.down[1].register_forward_pre_hook(lambda _, args: watched.append(weakref.ref(args[0])))
    gc.disable()
    try:
        fpgen.torch.quantize(model, "nvfp4", calibration=X.split(128), progress=False)
        assert len(watched) > 4 and all(each() is None for each in watched)
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["llama", "granitemoe", "llava"])
def test_no_layers_keys_and_values_are_kept(name):
    model = tiny_models.build(name)
    (batch,) = read_batches(model, tiny_models.inputs_for(model))
    assert batch.run(model).get("cache") is None


def test_progress(capsys):
    steps = []
    quantize(mlp(), X, progress=lambda *step: steps.append(step))
    assert steps == [("quantising weights", done, 2) for done in range(3)]
    assert capsys.readouterr().err == ""
    quantize(mlp(), X, progress=True)
    assert "quantising weights: 2/2" in capsys.readouterr().err


USUAL_TYPES = "llama", "gpt2", "mixtral", "bert", "vit", "t5"


@pytest.mark.parametrize("name", [case(t, is_default=t in USUAL_TYPES) for t in tiny_models.TYPES])
def test_each_type_of_model(name):
    model = tiny_models.build(name)
    batch = tiny_models.inputs_for(model)
    assert relative_error(model, quantize(model, batch), lambda m: logits_of(m, batch)) < 0.7


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm", "batched_mm"])
@torch.no_grad()
def test_each_expert_has_the_statistics_of_its_own_tokens(implementation):
    model = tiny_models.build("mixtral", num_hidden_layers=1)
    model.set_experts_implementation(implementation)
    tokens = torch.arange(5, 65).view(2, 30)
    found = layers_seen(model, tokens)["model.layers.0.mlp.experts.gate_up_proj"]
    calls = []
    model.model.layers[0].mlp.experts.register_forward_pre_hook(lambda _, args: calls.append(args))
    model(tokens)
    x, chosen = calls[0][:2]
    for expert, statistics in enumerate(found):
        wanted = hessian_of([x[(chosen == expert).any(1)]])
        torch.testing.assert_close(statistics.hessian, wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["mixtral", "t5"])
def test_padding_counts_for_nothing(name):
    model = tiny_models.build(name)
    tokens = torch.arange(5, 41).view(3, 12)
    masks = {"attention_mask": torch.arange(12) < torch.tensor([[12], [7], [0]])}
    if model.config.is_encoder_decoder:
        masks["decoder_attention_mask"] = torch.arange(12) < torch.tensor([[4], [9], [2]])
    ids = {key: key.replace("attention_mask", "input_ids") for key in masks}
    padded = masks | dict.fromkeys(ids.values(), tokens)
    alone = [{ids[k]: tokens[row, m[row]][None] for k, m in masks.items()} for row in (1, 0)]
    assert values_of(quantize(model, padded)).equal(values_of(quantize(model, alone)))
    with pytest.raises(ValueError, match="one by one"):
        quantize(model, padded | {"pixel_values": torch.zeros(5, 3)})


def test_a_tuples_labels_are_not_taken_for_another_argument():
    model = tiny_models.build("bert", num_hidden_layers=1)
    tokens, classes = torch.arange(5, 21).view(4, 4), torch.tensor([0, 1, 1, 0])
    mask = torch.arange(4).expand(4, 4) < 3

    def read(*columns):
        (batch,) = read_batches(model, DataLoader(TensorDataset(*columns), batch_size=4))
        return {name: t.tolist() for name, t in batch.kwargs.items() if torch.is_tensor(t)}

    assert read(tokens, classes) == {"input_ids": tokens.tolist()}
    wanted = {"input_ids": tokens[:, :3].tolist(), "attention_mask": mask[:, :3].tolist()}
    assert read(tokens, mask, classes) == wanted
    for columns in (tokens, tokens + 1), (tokens, mask, tokens + 1):
        with pytest.raises(TypeError, match="name the items in a dict"):
            read(*columns)


def test_the_rows_of_a_data_set_are_batches_if_they_hold_tensors():
    model, tokens = tiny_models.build("llama", num_hidden_layers=1), torch.arange(5, 12)
    for row in tokens, (tokens, torch.tensor(1)), {"input_ids": tokens}:
        (batch,) = read_batches(model, [row])
        assert batch.kwargs.pop("input_ids").equal(tokens[None])
        assert batch.kwargs == {"use_cache": False}
    with pytest.raises(TypeError, match="holds no tensor"):
        read_batches(model, [{"input_ids": tokens.tolist()}])


def test_a_language_model_samples_its_own_text(monkeypatch):
    monkeypatch.setattr(_sampling, "_MIN_TOKENS", 1)
    model = tiny_models.build("gpt2", n_layer=1, n_positions=12).train()
    before, random_state = state_of(model), torch.get_rng_state()
    batches = sample_calibration(model, progress=False)
    assert state_of(model) == before and torch.get_rng_state().equal(random_state)
    assert torch.cat(batches).unique(dim=0).shape == (4 * 192 // 12, 12)  # the MLP has 192 inputs
    assert not sample_calibration(model, seed=1, progress=False)[0].equal(batches[0])
    assert values_of(quantize(model)).equal(values_of(quantize(model, batches)))


@pytest.mark.long
@pytest.mark.parametrize(
    "name", sorted({*tiny_models.TYPES} & {*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES})
)
def test_each_type_of_language_model_can_sample(name):
    model = tiny_models.build(name)
    if not model.can_generate() or model.config.is_encoder_decoder:
        with pytest.raises(ValueError, match="not a causal language model"):
            sample_calibration(model)
        return
    (batch,) = sample_calibration(model, 4, 10, progress=False)
    assert batch.shape == (4, 10)
    assert relative_error(model, quantize(model, batch), lambda m: m(batch).logits) < 0.8


@torch.no_grad()
def test_the_samples_follow_the_models_distribution():
    model = tiny_models.build("llama", num_hidden_layers=1)
    model.lm_head.weight *= 6
    tokens = torch.cat(sample_calibration(model, 40, 20, progress=False))
    logs = model(tokens).logits[:, 1:-1].log_softmax(-1)
    surprise, entropy = -logs.gather(2, tokens[:, 2:, None]).mean(), -(logs.exp() * logs).sum(2)
    assert entropy.mean() < 3 and abs(surprise - entropy.mean()) < 0.2


def test_layers_with_one_input_share_a_tensor_scale_and_the_model_is_saved(tmp_path):
    model = quantize(tiny_models.build("llama"), torch.arange(5, 65)[None])
    attention, feed_forward = model.model.layers[1].self_attn, model.model.layers[1].mlp
    groups = [attention.q_proj, attention.k_proj, attention.v_proj], [attention.o_proj]
    groups += ([feed_forward.gate_proj, feed_forward.up_proj],)
    scales = [{float(layer.packed().tensor_scale) for layer in group} for group in groups]
    assert list(map(len, scales)) == [1, 1, 1] and len(set.union(*scales)) == 3
    model.save_pretrained(tmp_path)
    assert values_of(type(model).from_pretrained(tmp_path)).equal(values_of(model))


@pytest.mark.long
@torch.no_grad()
def test_smollm2_keeps_its_perplexity():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = torch.tensor(tokenizer("\n".join(topics.values()), verbose=False)["input_ids"])
    windows = tokens.split(1024)
    windows = windows[:: len(windows) // 16][:16]  # those of examples/perplexity.py

    def loss(model):
        return sum(float(model(w[None], labels=w[None]).loss) for w in windows) / len(windows)

    original, batches = loss(model), sample_calibration(model, progress=False)
    for format, limit in ("nvfp4", 1.065), ("mxfp4", 1.185):
        assert math.exp(loss(quantize(model, batches, format)) - original) <= limit
