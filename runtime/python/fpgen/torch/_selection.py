"""Selects which of a model's weights to quantise, by the same C code as `fpgen convert`."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import nn

from fpgen import _native
from fpgen._tensors._private import without_compile_wrapper
from fpgen.torch._modules import Owner, loaded_class, own_parameters, pretrained_models
from fpgen.torch._packed_matrix import PackedMatrix

Patterns = str | Iterable[str]


class Weight(NamedTuple):
    name: str
    owners: list[Owner]  # a tied weight has several
    is_transposed: bool  # the weight is inputs x outputs

    @property
    def tensor(self) -> Any:
        return getattr(*self.owners[0])


class _Candidate(NamedTuple):
    name: str  # the name that it would have without adapters
    owner: Owner
    shape: tuple[int, ...]


def _is_gpt2_layer(module: nn.Module) -> bool:
    """Despite its name, transformers' Conv1D is a linear layer with a transposed weight."""
    return isinstance(module, loaded_class("transformers.pytorch_utils", "Conv1D"))


def _is_layer(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or _is_gpt2_layer(module)


def can_be_packed(module: nn.Module, rank: int) -> bool:
    """Convolutions and RNNs pass their weights to kernels of their own, which need floats."""
    convolutions = nn.Conv1d, nn.Conv2d, nn.Conv3d
    transposed = nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d
    return rank in (2, 3) and not isinstance(module, (*convolutions, *transposed, nn.RNNBase))


def _own_weights(module: nn.Module) -> dict[str, tuple[int, ...]]:
    """Includes a Linear whose weight is computed, so that it is refused instead of skipped."""
    shapes = {name: tuple(parameter.shape) for name, parameter in own_parameters(module).items()}
    if isinstance(module, nn.Linear) and "weight" not in shapes:
        return {"weight": (module.out_features, module.in_features)}
    return shapes


def _children(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """Unlike `named_children`, this lists a shared child under each of its names."""
    descendants = module.named_modules(remove_duplicate=False)
    return [(name, child) for name, child in descendants if name and "." not in name]


def _candidates(module: nn.Module, name: str = "") -> Iterable[_Candidate]:
    """Looks through peft's wrappers, and leaves out the weights that they train."""
    for own, shape in _own_weights(module).items():
        yield _Candidate(name + own, (module, own), shape)
    wrappers = (
        loaded_class("peft.tuners.tuners_utils", "BaseTunerLayer"),
        loaded_class("peft.utils.other", "AuxiliaryTrainingWrapper"),
    )
    for own, child in _children(module):
        is_holder = isinstance(child, PackedMatrix) and not _is_layer(child)
        if is_holder or own == "parametrizations":
            continue
        if not isinstance(module, wrappers):
            yield from _candidates(child, f"{name}{own}.")
        elif own in ("base_layer", "original_module"):
            yield from _candidates(child, name)


def _types_of(config: Any) -> dict[str, Any]:
    parts = {name: getattr(config, name, None) for name in config.sub_configs}
    types = {name: _types_of(part) for name, part in parts.items() if hasattr(part, "sub_configs")}
    return {"model_type": config.model_type, **types}


def _patterns(patterns: Patterns, includes: bool) -> "list[_native.Pattern]":
    texts = [patterns] if isinstance(patterns, str) else patterns
    return [{"text": text, "includes": includes} for text in texts]


def _select_in_c(
    model: nn.Module, candidates: list[_Candidate], patterns: "list[_native.Pattern]"
) -> "list[_native.Choice]":
    is_pretrained = model in pretrained_models(model)[:1]
    config = json.dumps(_types_of(model.config)) if is_pretrained else None
    weights: list[_native.Candidate] = [{"name": c.name, "shape": c.shape} for c in candidates]
    return _native.select_weights(config, weights, patterns)


def unwrapped(model: Any) -> nn.Module:
    """Strips wrappers, whose prefixes are not part of the names in a model's files."""
    if isinstance(model, loaded_class("peft.peft_model", "PeftModel")):
        return unwrapped(model.get_base_model())
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    return without_compile_wrapper(model)


def select_weights(model: nn.Module, exclude: Patterns, include: Patterns) -> list[Weight]:
    """Selects the weights of linear layers and experts, and any other matrix that `include` names.

    A tied weight is selected only if it is selected under each of its names.
    """
    model = unwrapped(model)
    candidates = sorted(_candidates(model), key=lambda c: c.name.encode())
    included = _patterns(include, True)
    choices = _select_in_c(model, candidates, _patterns(exclude, False) + included)
    named = _select_in_c(model, candidates, _patterns("*", False) + included) if included else None
    weights: dict[int, Weight] = {}
    left: set[int] = set()
    for index, (candidate, choice) in enumerate(zip(candidates, choices, strict=True)):
        module, own = candidate.owner
        parameter, rank = own_parameters(module).get(own), len(candidate.shape)
        key = id(module if parameter is None else parameter)
        is_experts = rank == 3 or "experts" in candidate.name.split(".")  # DBRX's have rank 2
        is_usual = (_is_layer(module) and own == "weight") or is_experts
        is_named = named is not None and named[index]["is_taken"]
        is_wanted = choice["is_taken"] and (is_usual or is_named)
        if not is_wanted or not can_be_packed(module, rank):
            left.add(key)
        is_transposed = choice["is_transposed"] or _is_gpt2_layer(module)
        is_transposed |= getattr(module, "is_transposed", False) is True
        owners = weights.setdefault(key, Weight(candidate.name, [], is_transposed)).owners
        if candidate.owner not in owners:
            owners.append(candidate.owner)
    return [weight for key, weight in weights.items() if key not in left]
