"""Derives gen/checkpoint/model_types/model_types.json, and the table in docs/checkpoints.md.

Usage: derive_model_types.py

A tensor's role comes from the module that holds it, and its names in files from transformers'
conversion mapping. Layers are joined if a forward call gives them the same input. To add a type,
give it a tiny model in tiny_models.py, run this, and see that test_model_types.py passes.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

import torch
import transformers
from transformers import conversion_mapping, core_model_loading
from transformers.pytorch_utils import Conv1D

import tiny_models

ROOT = Path(__file__).parents[3]
DATA = ROOT / "gen/checkpoint/model_types/model_types.json"
DOCS = ROOT / "docs/checkpoints.md"
TABLE_HEAD = "| `model_type` | plain transformers | `--reader vllm` |\n|---|---|---|\n"

FORMATS = ["fp8_tensor", "fp8_row", "fp8_block", "mxfp8", "mxfp4", "nvfp4"]
INTEGERS = ["symmetric integers", "asymmetric integers"]

# What each reader takes in the compressed-tensors layout, if the files hold each expert's layers.
# transformers merges them with at most one FP8 scale for a row, without NVFP4's global scale, and
# from MXFP4 always into bf16. Integers lose their zero points, and keep their scales' dtype. It
# looks for no plain ones beside packed layers. vLLM has no weight-only FP8 experts.
READERS = {
    "transformers": {
        "expert_formats": ["fp8_tensor", "fp8_row"],
        "expert_formats_in_bfloat16": ["mxfp4"],
        "expert_formats_in_scale_dtype": INTEGERS[:1],
        "formats_beside_plain_experts": FORMATS[:4],
    },
    "vllm": {
        "expert_formats": FORMATS[3:] + INTEGERS[:1],
        "formats_beside_plain_experts": FORMATS + INTEGERS,
        "fuses_layers": True,
    },
}

# Under compressed-tensors, transformers passes over GPT-2's Conv1D, cannot split DINOv2's MLP, and
# rebuilds Llama 4's experts under other names.
UNLOADABLE_TYPES = ["dinov2", "gpt2", "llama4", "llama4_text"]

# vLLM 0.36 gives each linear layer of these its name and the quantisation config, in its own model
# or through its transformers backend. That is read from its source, and has not been run.
VLLM_TYPES = """bloom cohere deepseek_v3 falcon gemma gemma2 gemma3_text glm4 glm4_moe gpt_bigcode
    gpt_neox gptj granite granitemoe llama mistral mixtral olmo2 olmoe opt phi phi3 qwen2 qwen2_moe
    qwen3 qwen3_moe smollm3 stablelm starcoder2"""

# test_model_types.py also converts the embedding and the output layer of these.
WHOLE_TYPES = ["llama", "mistral", "qwen2", "qwen3"]

# gen/checkpoint/layouts/awq.c names the classes of these, and test_integer_layouts.py loads them.
AWQ_TYPES = ["llama", "mistral", "qwen2", "qwen3"]


def template(name):
    return re.sub(r"(?<![^.])\d+(?=\.)", "#", name)


def numbers(name):
    return re.findall(r"(?<![^.])\d+(?=\.)", name)


def parent(name):
    return name.rpartition(".")[0]


def stacks_in(module):
    own = module.parameters(recurse=False)
    return [p for p in own if p.ndim == 3 and len(p) == tiny_models.EXPERTS]


def role_of(model, name, is_head):
    module, tensor = model.get_submodule(parent(name)), model.get_parameter(name)
    if stacks_in(module):
        down = min(reversed(stacks_in(module)), key=torch.numel)
        is_transposed = down.shape[-1] == tiny_models.HIDDEN
        return "other" if tensor.ndim < 3 else "transposed_experts" if is_transposed else "experts"
    siblings = model.get_submodule(parent(parent(name))).children()
    if any(map(stacks_in, siblings)) and len(tensor) in (1, tiny_models.EXPERTS):
        return "router"
    if isinstance(module, torch.nn.Linear):
        return "output" if is_head or module is model.get_output_embeddings() else "linear"
    if isinstance(module, Conv1D):
        return "conv1d"
    return "embedding" if isinstance(module, torch.nn.Embedding) else "other"


def matrices_of(model):
    parameters = model.named_parameters(remove_duplicate=False)
    return {name: tensor for name, tensor in parameters if tensor.ndim > 1}


def renamed_in(model):
    """Maps the names that save_pretrained writes, and those of older releases, to the model's."""
    loading = core_model_loading
    mapping = conversion_mapping.get_model_conversion_mapping(model, add_legacy=False)
    renamings = [step for step in mapping if isinstance(step, loading.WeightRenaming)]
    converters = [step for step in mapping if isinstance(step, loading.WeightConverter)]
    # A tensor that the loader transposes stays unknown, and one that it splits is its first part.
    merges = {loading.MergeModulelist, loading.Concatenate, loading.Chunk}
    converters = [one for one in converters if set(map(type, one.operations)) <= merges]
    matrices, renamed = matrices_of(model), {}
    for model._weight_conversions in (None, mapping) if mapping else ():
        for name in loading.revert_weight_conversion(model, matrices):
            arguments = (name, renamings, converters, model.base_model_prefix, matrices)
            loaded, _ = loading.rename_source_key(*arguments)
            if loaded in matrices and loaded != name:
                assert numbers(name)[: len(numbers(loaded))] == numbers(loaded), name
                renamed[name] = loaded
    return renamed


def joined_in(model):
    """Maps each linear layer that shares its input with siblings to the first of them."""
    calls = defaultdict(list)  # holding each input keeps its id from being used again
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(
                lambda _, x, name=name: calls[parent(name), id(x[0])].append((name, x[0]))
            )
    tiny_models.logits_of(model)
    groups = [sorted({name for name, _ in group}) for group in calls.values()]
    return {f"{name}.weight": names[0] for names in groups if len(names) > 1 for name in names}


def parts_of(model):
    """Maps the key of each sub-config that may have any type to the module that it describes."""
    config = model.config
    keys = [key for key, kind in config.sub_configs.items() if kind is transformers.AutoConfig]
    modules = list(model.named_modules())
    return {
        key: next(name for name, m in modules if getattr(m, "config", None) is getattr(config, key))
        for key in keys
    }


def prefix_of(model):
    """The name of the base model within one that has a head, or None."""
    base_class = tiny_models.classes_of(model.config.model_type)[0]
    children = [name for name, child in model.named_children() if isinstance(child, base_class)]
    return model.base_model_prefix if model.base_model is not model else next(iter(children), None)


def within_base(model, name):
    """Returns the name within the base model, which does not depend on the model's head."""
    return name.removeprefix(f"{prefix_of(model)}.")


def tied_in(model_type):
    """The tensors that share their values with another if the config asks for it."""
    config = tiny_models.config_of(model_type)
    config.tie_word_embeddings = True
    with torch.device("meta"):
        models = [one(config) for one in tiny_models.classes_of(model_type)]
    pairs = [(model, pair) for model in models for pair in model.all_tied_weights_keys.items()]
    return {template(within_base(model, name)) for model, pair in pairs for name in pair}


class Facts:
    """The facts that are collected from one model type's classes and variants."""

    def __init__(self, model_type):
        self.model_type = model_type
        self.prefixes, self.tensors, self.renamed, self.joined, self.parts = {}, {}, {}, {}, {}
        self.overflows_float16 = False
        for variant in range(len(tiny_models.VARIANTS[model_type])):
            self.add_variant(variant)

    def add_variant(self, variant):
        classes = tiny_models.classes_of(self.model_type)
        with torch.device("meta"):
            models = [one(tiny_models.config_of(self.model_type, variant)) for one in classes]
        built = tiny_models.build(self.model_type, variant)
        self.prefixes |= dict.fromkeys(filter(None, map(prefix_of, (built, *models))))
        base = {within_base(models[0], name) for name in matrices_of(models[0])}
        for model in models:
            self.add_class(model, base)
        # transformers keeps these in float32 beside float16, but not under compressed-tensors.
        wide = built._keep_in_fp32_modules or ()
        self.overflows_float16 |= any(kept in name for name in built.state_dict() for kept in wide)
        for name, first in joined_in(built).items():
            self.joined[template(within_base(built, name))] = first.rpartition(".")[2]

    def add_class(self, model, base):
        parts = {key: within_base(model, name) + "." for key, name in parts_of(model).items()}
        for key, place in parts.items():
            usual = getattr(type(model.config)(), key).model_type
            self.parts.setdefault(key, {"usual": usual, "loaded": place, "files": set()})
        for name in matrices_of(model):
            own = within_base(model, name)
            if not own.startswith(tuple(parts.values())):
                role = role_of(model, name, own not in base)
                assert self.tensors.setdefault(template(own), role) == role, name
        for name, loaded in renamed_in(model).items():
            self.add_renaming(self.unprefixed(name), within_base(model, loaded))

    def unprefixed(self, name):
        first, _, rest = name.partition(".")
        return rest if first in self.prefixes else name

    def add_renaming(self, name, loaded):
        for part in self.parts.values():
            if loaded.startswith(part["loaded"]):
                rest = loaded.removeprefix(part["loaded"])
                part["files"] |= {name.removesuffix(rest)} if name.endswith(rest) else set()
                return
        # Reversing a step that strips a tower's prefix can double it, as no file does.
        if name not in (loaded, f"{loaded.partition('.')[0]}.{loaded}"):
            assert self.renamed.setdefault(template(name), template(loaded)) == template(loaded)

    def readers(self):
        if self.model_type in UNLOADABLE_TYPES:
            return {}
        roles = ["linear", "experts"]
        ends = ["embedding", "output"] if self.model_type in WHOLE_TYPES else []
        vllm = {"vllm": roles} if self.model_type in VLLM_TYPES.split() else {}
        return {"transformers": roles + ends} | vllm

    def as_data(self):
        assert not self.renamed.keys() & self.tensors.keys()
        linear = sorted(name for name, role in self.tensors.items() if role == "linear")
        usual_config = transformers.CONFIG_MAPPING[self.model_type]()
        data = {
            "readers": self.readers(),
            "prefixes": list(self.prefixes),
            "tensors": dict(sorted(self.tensors.items())),
            "tied": sorted(tied_in(self.model_type) & self.tensors.keys()),
            "ties_by_default": getattr(usual_config, "tie_word_embeddings", False),
            "overflows_float16": self.overflows_float16,
            "joined": {name: self.joined[name] for name in linear if name in self.joined},
            "renamed": dict(sorted(self.renamed.items())),
            "parts": {k: v | {"files": sorted(v["files"])} for k, v in self.parts.items()},
        }
        return {key: value for key, value in data.items() if value}


def derive():
    """A type with the same facts as an earlier type is written as that type's name."""
    types, first = {}, {}
    for model_type in tiny_models.TYPES:
        data = Facts(model_type).as_data()
        like = first.setdefault(json.dumps(data), model_type)
        types[model_type] = data if like == model_type else like
    return {"readers": READERS, "types": types}


def text_of(data):
    """JSON with each list on one line."""
    text = json.dumps(data, indent=1)
    return re.sub(r"\[\s+([^\]]*?)\s+\]", lambda m: f"[{' '.join(m[1].split())}]", text) + "\n"


def formats_of(data, model_type, reader):
    """The formats that the reader can load when the type's usual files are converted."""
    facts = data["types"][model_type]
    facts = data["types"][facts] if isinstance(facts, str) else facts
    if reader not in facts.get("readers", {}):
        return "none"
    has_expert_layers = any(".experts.#." in name for name in facts.get("renamed", {}))
    if has_expert_layers:
        abilities = data["readers"][reader]
        in_bf16 = [f"{name} (bf16)" for name in abilities.get("expert_formats_in_bfloat16", [])]
        in_own = abilities.get("expert_formats_in_scale_dtype", [])
        in_own = [f"{name} (their scales' dtype)" for name in in_own]
        return ", ".join(abilities["expert_formats"] + in_bf16 + in_own)
    dtypes = " (bf16 or fp32)" if facts.get("overflows_float16") else ""
    has_stacks = any(role.endswith("experts") for role in facts["tensors"].values())
    return f"all{dtypes}" + (", with the experts left alone" if has_stacks else "")


def table_of(data):
    rows = defaultdict(list)
    for model_type in data["types"]:
        rows[tuple(formats_of(data, model_type, reader) for reader in READERS)].append(model_type)
    ordered = sorted(rows.items(), key=lambda row: -len(row[1]))
    lines = [f"| {', '.join(types)} | {' | '.join(cells)} |\n" for cells, types in ordered]
    return TABLE_HEAD + "".join(lines)


def docs_with(table):
    return re.sub(re.escape(TABLE_HEAD) + r"(\|.*\n)*", table, DOCS.read_text())


def main():
    transformers.logging.set_verbosity_error()
    data = derive()
    DATA.write_text(text_of(data))
    DOCS.write_text(docs_with(table_of(data)))


if __name__ == "__main__":
    main()
