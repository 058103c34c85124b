"""pack_linears and apply_policy. They change layers in place, so hooks and attributes survive."""

import sys
from typing import Any, TypeVar

import torch

from fpgen._core._format import FormatLike, ScaleRule, as_format
from fpgen.torch._linear import Linear
from fpgen.torch._matrices import Matrices
from fpgen.torch._modules import own_parameters, pretrained_models
from fpgen.torch._packed_linear import change_class
from fpgen.torch._packed_matrix import LayerOptions, PackedMatrix
from fpgen.torch._packed_weight import PackedWeight
from fpgen.torch._packing import encode_weight, install, layer_options
from fpgen.torch._policy import PolicyLike
from fpgen.torch._selection import Patterns, Weight, select_weights
from fpgen.torch._snapshot import all_or_nothing
from fpgen.torch._states import follow_states

Model = TypeVar("Model", bound=torch.nn.Module)


def _is_packed(weight: Weight) -> bool:
    module, name = weight.owners[0]
    parameter = own_parameters(module).get(name)
    is_packed_parameter = isinstance(parameter, PackedWeight) and parameter.format is not None
    return is_packed_parameter or isinstance(module, PackedMatrix)


def _check_ordinary(weight: Weight) -> None:
    """Refuses a weight that is already quantised, or whose values have been offloaded."""
    for module, name in weight.owners:
        tensors = own_parameters(module) | dict(module.named_buffers(recurse=False))
        parameter = tensors.get(name)
        is_narrow = parameter is not None and (
            not parameter.is_floating_point() or parameter.dtype.itemsize < 2
        )
        if is_narrow or any(other.startswith(f"{name}_scale") for other in tensors):
            raise ValueError(
                f"`{weight.name}` is already quantised; turn the checkpoint into the format that "
                "you want, or into bf16, with `fpgen convert`, and load that"
            )
        hook = getattr(module, "_hf_hook", None)  # accelerate has no public way to ask
        if any(getattr(each, "offload", False) for each in getattr(hook, "hooks", [hook])):
            raise ValueError(
                f"`{weight.name}` is offloaded; load the model without offloading, packing it on "
                "the way with `quantization_config=fpgen.transformers.FpgenConfig(format)`"
            )


def _check_packable(weight: Weight) -> None:
    _check_ordinary(weight)
    if any(name not in own_parameters(module) for module, name in weight.owners):
        raise ValueError(
            f"`{weight.name}` is computed from other tensors, as by spectral_norm, weight_norm or "
            "pruning; remove that from the layer first, or exclude the layer"
        )


def _stop_fused_paths(model: torch.nn.Module) -> None:
    """PyTorch's fused inference paths would read the weights, and never call the layers."""
    for module in model.modules():
        if isinstance(module, torch.nn.TransformerEncoder):
            module.use_nested_tensor = False
        elif isinstance(module, torch.nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0


def _transformers_support() -> Any:
    """Returns None unless the program uses transformers, in a release that fpgen supports.

    This is the package's one import of a higher layer. `save_pretrained` must work after
    `pack_linears` even if the program never imports fpgen.transformers, so we cannot wait for that
    package to register itself. Nor can the layers that it uses move to a folder below both, because
    pickled models name their modules.
    """
    if "transformers.modeling_utils" not in sys.modules:
        return None
    try:
        from fpgen.transformers import _quantizer  # an optional dependency
    except ImportError:
        return None
    return _quantizer


def weights_to_pack(model: torch.nn.Module, exclude: Patterns, include: Patterns) -> list[Weight]:
    weights = [w for w in select_weights(model, exclude, include) if not _is_packed(w)]
    if not weights:
        raise ValueError(
            "the model has no torch.nn.Linear or other layer left to pack; `include` takes more"
        )
    for weight in weights:
        _check_packable(weight)
    return weights


def parts_in_files(model: torch.nn.Module, weight: Weight) -> int | None:
    """Counts the tensors that the model's files hold for each matrix of a stack, if they cut it."""
    support = _transformers_support() if weight.tensor.ndim == 3 else None
    models = pretrained_models(model) if support else []
    return support.parts_in_files(models[0], weight) if support and models else None


def install_all(
    model: torch.nn.Module, weights: list[Weight], encoded: list[Matrices], options: LayerOptions
) -> None:
    """It empties `encoded` on the way, since the layers may keep copies."""
    format = encoded[0].parts[0].format
    for weight in reversed(weights):
        install(weight.owners, encoded.pop(), options)
    _stop_fused_paths(model)
    follow_states(model)
    if support := _transformers_support():
        support.attach(model, format, options)


def pack_linears(
    model: Model,
    format: FormatLike,
    *,
    exclude: Patterns = (),
    include: Patterns = (),
    scale_rule: ScaleRule | None = None,
    activations: FormatLike | None = None,
    may_round: bool = False,
    low_latency: bool = False,
    batch_invariant: bool = False,
) -> Model:
    """Quantises the weights of linear layers and experts, in place, and returns the model.

        pack_linears(model, "nvfp4", exclude="layers.0", include="lm_head")

    It selects layers as `fpgen convert` does, and `include` wins over `exclude`. Weights that are
    already packed are left alone. `scale_rule` overrides the format's own, as in `encode`. The
    other keywords are those of `PackedLinear`. If it raises an error, the model is unchanged.
    """
    format = as_format(format)
    options = layer_options(activations, may_round, low_latency, batch_invariant)
    weights = weights_to_pack(model, exclude, include)
    encoded = [
        encode_weight(
            w.name, w.tensor, format, w.is_transposed, parts_in_files(model, w), scale_rule
        )
        for w in weights
    ]
    all_or_nothing(model, lambda: install_all(model, weights, encoded, options))
    return model


def apply_policy(
    model: Model, policy: PolicyLike, *, exclude: Patterns = (), include: Patterns = ()
) -> Model:
    """Turns each torch.nn.Linear into a fpgen.torch.Linear, in place, and returns the model.

    It selects layers as `pack_linears` does. They keep their parameters and hooks.
    """
    template = Linear(1, 1, device="meta", policy=policy)
    weights = select_weights(model, exclude, include)
    # Other subclasses are left, since they have their own forward, or a parent reads their weight.
    layers = [m for w in weights for m, _ in w.owners if type(m) in (torch.nn.Linear, Linear)]
    if not layers:
        raise ValueError("the model has no torch.nn.Linear that could be replaced")
    for weight in weights:
        _check_ordinary(weight)
    for layer in layers:
        change_class(layer, Linear)
        layer._policy = template._policy  # type: ignore[assignment]
    _stop_fused_paths(model)
    return model
