"""FpgenConfig, the `quantization_config` of a model in fpgen's layout."""

from typing import Any

from transformers.quantizers import auto
from transformers.utils.quantization_config import QuantizationConfigMixin

from fpgen._core._format import Format, FormatLike, ScaleRule, as_format, from_stored_spec
from fpgen.torch._packed_matrix import LayerOptions
from fpgen.torch._packing import layer_options
from fpgen.torch._selection import Patterns

METHOD = "fpgen"


@auto.register_quantization_config(METHOD)
class FpgenConfig(QuantizationConfigMixin):
    """Makes `from_pretrained` quantise each weight as it loads it.

        AutoModelForCausalLM.from_pretrained(name, quantization_config=FpgenConfig("nvfp4"))

    The keywords are those of `pack_linears`. For a model that is already packed, leave out
    `format`, because its files record the format of each weight.
    """

    __module__ = "fpgen.transformers"

    # For pickles that predate these options.
    batch_invariant = False
    scale_rule: ScaleRule | None = None

    def __init__(
        self,
        format: FormatLike | None = None,
        *,
        exclude: Patterns = (),
        include: Patterns = (),
        scale_rule: ScaleRule | None = None,
        activations: FormatLike | None = None,
        may_round: bool = False,
        low_latency: bool = False,
        batch_invariant: bool = False,
    ) -> None:
        self.quant_method = METHOD  # type: ignore[assignment]
        self.format: Format | None = None if format is None else as_format(format)
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self.include = [include] if isinstance(include, str) else list(include)
        self.scale_rule = scale_rule
        self.activations, self.may_round, self.low_latency, self.batch_invariant = layer_options(
            activations, may_round, low_latency, batch_invariant
        )
        self.request: FpgenConfig | None = None  # what the caller passed for a saved model

    @property
    def options(self) -> LayerOptions:
        return LayerOptions(
            self.activations, self.may_round, self.low_latency, self.batch_invariant
        )

    def get_loading_attributes(self) -> dict[str, Any]:
        """transformers copies these into a saved model's config, if the caller passes this one."""
        options = {key: value for key, value in self.options._asdict().items() if value}
        return options | {"request": self}

    def for_saved_model(self) -> "FpgenConfig":
        config = FpgenConfig()
        vars(config).update(self.get_loading_attributes())
        return config

    def check_request(self, stored_formats: set[Format]) -> None:
        """Refuses a caller's config that asks for something other than what the files hold."""
        request, self.request = self.request, None
        if request is None:
            return
        is_other_format = request.format is not None and stored_formats != {request.format}
        if is_other_format or request.exclude or request.include or request.scale_rule:
            raise ValueError(
                "the model is already quantised; load it with no format, patterns or scale rule, "
                "or change it with `fpgen convert`"
            )

    def to_dict(self) -> dict[str, Any]:
        keys = self.options._asdict() | {"format": self.format}
        stored = {
            key: value.spec if isinstance(value, Format) else value for key, value in keys.items()
        }
        return {"quant_method": METHOD} | {key: value for key, value in stored.items() if value}

    @classmethod
    def from_dict(
        cls, config_dict: dict[str, Any], return_unused_kwargs: bool = False, **kwargs: Any
    ) -> Any:
        keys = {key: value for key, value in config_dict.items() if key != "quant_method"}
        if unknown := keys.keys() - {"format", *LayerOptions._fields}:
            raise ValueError(
                f"`quantization_config` has `{min(unknown)}`, which this fpgen does not know"
            )
        for key in "format", "activations":
            keys[key] = None if keys.get(key) is None else from_stored_spec(keys[key])
        config = cls(**keys)
        return (config, kwargs) if return_unused_kwargs else config

    def __iter__(self) -> Any:
        return iter(self.to_dict().items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FpgenConfig) and vars(self) == vars(other)


# transformers would otherwise ignore the caller's config for a saved model.
auto.LOADING_ATTRIBUTES_CONFIG_TYPES += (FpgenConfig,)  # type: ignore[assignment]
