"""Implements transformers' HfQuantizer, which `from_pretrained` calls before and after loading.

If the files are already packed, _loading.py reads them. Otherwise `quantize` packs each selected
weight as it arrives. Either way the model then holds `PackedWeight` parameters, and the last step
installs those as packed layers.
"""

from typing import Any

import torch
from transformers.core_model_loading import ConversionOps
from transformers.quantizers.auto import register_quantizer
from transformers.quantizers.base import HfQuantizer

from fpgen._core._format import Format
from fpgen._core._operand import part_layouts
from fpgen._layer_state import packed_prefixes
from fpgen._tensors._library import TORCH
from fpgen.torch._modules import Owner, own_parameters, pretrained_models
from fpgen.torch._packed_matrix import LayerOptions
from fpgen.torch._packed_weight import PackedWeight
from fpgen.torch._packing import encode_weight, install
from fpgen.torch._selection import Weight, can_be_packed, select_weights
from fpgen.torch._unpacking import unpack_weights
from fpgen.transformers._config import METHOD, FpgenConfig
from fpgen.transformers._loading import PackedConverter, PackedFiles, for_packed_files, names_in
from fpgen.transformers._private import CONVERSIONS, ignore_when_loading
from fpgen.transformers._saving import parts_in_files as parts_in_files


class _Quantize(ConversionOps):
    def __init__(self, quantizer: "FpgenQuantizer") -> None:
        self.quantizer = quantizer

    def convert(self, input_dict: dict[str, Any], *_: Any, **keywords: Any) -> dict[str, Any]:
        return {
            name: self.quantizer.quantize(
                keywords["model"], name, t[0] if isinstance(t, list) else t
            )
            for name, t in input_dict.items()
        }


@register_quantizer(METHOD)
class FpgenQuantizer(HfQuantizer):
    quantization_config: FpgenConfig

    def __init__(self, quantization_config: FpgenConfig, **keywords: Any) -> None:
        super().__init__(quantization_config, **keywords)
        self._files: PackedFiles | None = None
        self._chosen: dict[str, Weight] = {}
        self._refusal: ValueError | None = None
        # Each of the model's conversions from file to module, paired with our replacement for it.
        self._conversions: list[tuple[Any, Any]] = []
        self.to_save: tuple[Any, dict[str, str]] = None, {}  # the tensors and the metadata

    @property
    def is_trainable(self) -> bool:
        return True

    def is_serializable(self) -> bool:
        return True

    # Loading.

    def validate_environment(self, *_: Any, device_map: Any = None, **keywords: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise ValueError(
                "fpgen cannot offload packed weights; give a `device_map` that keeps the whole "
                "model on GPUs, or on the CPU"
            )

    def _process_model_before_weight_loading(self, model: Any, **keywords: Any) -> None:
        config, paths = self.quantization_config, keywords.get("checkpoint_files")
        if getattr(model.config, "distributed_config", None) is not None:
            raise ValueError("fpgen cannot shard packed weights; load the model on one device")
        if not self.pre_quantized and paths and packed_prefixes(names_in(paths)):
            # It was saved from a state_dict, so its config does not say that it is packed.
            self.pre_quantized = True
            self.quantization_config = config = config.for_saved_model()
        if self.pre_quantized and paths:
            self._files = PackedFiles(paths)
            config.check_request(self._files.formats())
            ignore_when_loading(model, self._files.other_keys())
        elif not self.pre_quantized:
            if config.format is None:
                raise ValueError(
                    'the model is not in fpgen\'s layout; name a format, as in FpgenConfig("mxfp4")'
                )
            weights = select_weights(model, config.exclude, config.include)
            names = {weight.name for weight in weights}
            # Weights are not yet tied, so one name of a tied pair may have been chosen alone.
            pairs = model.all_tied_weights_keys.items()
            split = {name for pair in pairs if not names.issuperset(pair) for name in pair}
            self._chosen = {w.name: w for w in weights if w.name not in split}
            if not self._chosen:
                raise ValueError("the model has no layer left to pack; `include` takes more")

    def update_weight_conversions(self, weight_conversions: list[Any], model: Any) -> list[Any]:
        conversions = own = weight_conversions
        if self._files is not None:
            conversions, own = for_packed_files(weight_conversions, self._files)
        self._conversions = list(zip(weight_conversions, own, strict=True))
        return conversions

    def _keep_used_conversions(self, model: Any) -> None:
        """Records the conversions that loading has used, so that saving can reverse them."""
        setattr(model, CONVERSIONS, [c for c, loader in self._conversions if loader.was_used()])

    def get_new_dtype(self, converter: Any, param: Any, dtype: torch.dtype | None) -> Any:
        if isinstance(converter, PackedConverter):
            converter.dtype = dtype or torch.get_default_dtype()
        return super().get_new_dtype(converter, param, dtype)

    def param_needs_quantization(self, model: Any, param_name: str, **keywords: Any) -> bool:
        return param_name in self._chosen

    def param_element_size(self, model: Any, param_name: str, param: torch.Tensor) -> float:
        format = self.quantization_config.format
        if format is None or param_name not in self._chosen or param.numel() == 0:
            return param.element_size()
        layouts = part_layouts(TORCH, format, tuple(param.shape))
        return sum(torch.Size(shape).numel() * t.itemsize for shape, t in layouts) / param.numel()

    def get_quantize_ops(self) -> ConversionOps:
        return _Quantize(self)

    def quantize(self, model: Any, name: str, tensor: torch.Tensor) -> torch.Tensor:
        config = self.quantization_config
        weight, format, rule = self._chosen.get(name), config.format, config.scale_rule
        if weight is None or format is None:
            return tensor
        if tensor.shape != weight.tensor.shape:
            del self._chosen[name]  # so that transformers reports the mismatch
            return tensor
        self._keep_used_conversions(model)
        try:
            parts = parts_in_files(model, weight)
            matrices = encode_weight(name, tensor, format, weight.is_transposed, parts, rule)
        except ValueError as error:  # transformers would only log it, and raise a vaguer one
            self._refusal = self._refusal or error
            return tensor
        return PackedWeight.of(matrices, tensor.dtype)

    def _process_model_after_weight_loading(self, model: Any, **keywords: Any) -> Any:
        if self._refusal is not None:
            raise self._refusal
        self._keep_used_conversions(model)
        self._files, self._chosen, self._conversions = None, {}, []
        for owners in _owners_of_packed_weights(model):
            _install_or_decode(owners, self.quantization_config.options)
        return model

    # Saving.

    def get_state_dict_and_metadata(self, model: Any) -> tuple[Any, dict[str, str]]:
        return self.to_save

    def _dequantize(self, model: Any, dtype: torch.dtype | None = None) -> Any:
        unpack_weights(model)
        return model


def _owners_of_packed_weights(model: torch.nn.Module) -> list[list[Owner]]:
    owners: dict[int, list[Owner]] = {}
    for module in model.modules():
        for name, parameter in own_parameters(module).items():
            if isinstance(parameter, PackedWeight):
                owners.setdefault(id(parameter), []).append((module, name))
    return list(owners.values())


def _install_or_decode(owners: list[Owner], options: LayerOptions) -> None:
    """Installs a loaded weight as packed layers, or decodes it if it cannot stay packed."""
    weight = getattr(*owners[0])
    matrices = weight.matrices()
    if matrices and all(can_be_packed(module, weight.ndim) for module, _ in owners):
        install(owners, matrices, options)
        return
    values = torch.nn.Parameter(weight.values().contiguous())
    for module, name in owners:
        setattr(module, name, values)


def attach(model: torch.nn.Module, format: Format, options: LayerOptions) -> None:
    """Makes `model.dequantize()` work after `pack_linears`."""
    for each in pretrained_models(model):
        if not isinstance(getattr(each, "hf_quantizer", None), FpgenQuantizer):
            each.hf_quantizer = FpgenQuantizer(FpgenConfig(format, **options._asdict()))
