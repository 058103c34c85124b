"""A linear layer whose weights stay packed."""

import json
from collections.abc import Callable
from typing import Any, Self

import torch
from torch.compiler import is_exporting
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fpgen._casts import round
from fpgen._engine import DIRECT, Engine, ProductOptions
from fpgen._format import F32, Format, FormatLike, as_format
from fpgen._operand import Operand, ordinary, transposed
from fpgen._packed import Packed, wrap
from fpgen._rules import FORMATS_OWN
from fpgen.torch._layouts import forget_layouts, layout_of
from fpgen.torch._library import TORCH
from fpgen.torch._linear import output_dtype, quantised, read_input, rows_of
from fpgen.torch._prepacked import CHANGING, Prepacked, is_aliased, plain_of, prepack, stand_in

STATE_VERSION = 1


class PackedLinear(torch.nn.Module):
    """x W^T + bias, where `weight` is packed, outputs x inputs, and frozen.

    With `activations`, x is first encoded in that format. `may_round` is as in `fpgen.matmul`.
    `low_latency` keeps a second copy of the weights, for the GPU kernels for small batches.
    """

    __module__ = "fpgen.torch"

    # All are bytes, so that `.half()` and its like leave them alone.
    packed_weight: torch.Tensor
    packed_scales: torch.Tensor | None
    packed_tensor_scale: torch.Tensor | None
    bias: torch.nn.Parameter | None

    def __init__(
        self,
        weight: Packed[torch.Tensor],
        bias: torch.Tensor | None = None,
        *,
        activations: FormatLike | None = None,
        may_round: bool = False,
        low_latency: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(weight, Packed) or not isinstance(weight.data, torch.Tensor):
            raise TypeError(
                "`weight` must be a packed tensor, as from fpgen.encode(tensor, format)"
            )
        if weight.ndim != 2 or weight.transposed:
            raise ValueError("`weight` must be a matrix that was encoded as outputs x inputs")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"`bias` needs the shape {weight.shape[:1]}, not {tuple(bias.shape)}")
        self.out_features, self.in_features = weight.shape
        self.format = weight.format
        self.activations = None if activations is None else as_format(activations)
        self.may_round, self.low_latency = bool(may_round), bool(low_latency)
        scale = weight.tensor_scale
        self.register_buffer("packed_weight", weight.data)
        self.register_buffer("packed_scales", weight._packing[2])
        self.register_buffer(
            "packed_tensor_scale", None if scale is None else TORCH.as_bytes(scale)
        )
        if bias is not None and not isinstance(bias, torch.nn.Parameter):
            bias = torch.nn.Parameter(bias, requires_grad=False)
        self.register_parameter("bias", bias)
        self._prepack()

    def _operand(
        self, data: torch.Tensor | None, scales: torch.Tensor | None, is_for_runtime: bool = False
    ) -> Operand:
        scale = self._buffers["packed_tensor_scale"]  # in a tenth of the time of an attribute
        if scale is not None and not is_for_runtime:  # which only takes its address
            scale = scale.view(torch.float32)
        packing = self.in_features, False, scales, scale
        return data, self.format, (self.out_features, self.in_features), packing

    def _parts(self) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        return self._buffers["packed_weight"], self._buffers["packed_scales"]

    def _panels(self) -> torch.Tensor | None:
        """None if either part has been touched or replaced since they were prepacked."""
        data, scales = self._parts()
        if not isinstance(data, Prepacked):
            return None
        panels = data.panels
        is_whole = scales is None or (isinstance(scales, Prepacked) and scales.panels is panels)
        return panels if is_whole else None

    def _prepack(self, may_copy: bool = True) -> None:
        """Only with `may_copy` does it part from tensors that it was given and others still use."""
        data, scales = self._parts()
        if data is None or not data.is_cpu or self._panels() is not None:
            return
        with CHANGING:
            parts = [part for part in (data, scales) if part is not None]
            if any(is_aliased(p) for p in parts if isinstance(p, Prepacked) or not may_copy):
                return
            weight = self._operand(plain_of(data), plain_of(scales))
            panels = prepack(weight, self.activations or F32)
            if panels is None:
                return
            scale = self.packed_tensor_scale
            if scale is not None and not isinstance(data, Prepacked):
                with torch.inference_mode(False):  # it must stay with the elements that it scales
                    self.packed_tensor_scale = scale.clone()
            for index, name in enumerate(("packed_weight", "packed_scales")):
                if (old := self._buffers[name]) is not None:
                    part = self.format._text, weight[2], index
                    self._buffers[name] = stand_in(old, panels, part)

    def _weights_for(self, engine: Engine) -> tuple[Operand, bool]:
        """The weights, and whether they are prepacked."""
        is_traced = engine is TORCH.operators
        if is_traced and (is_exporting() or is_tracing()):  # such a graph is stored
            return self._operand(*self._parts()), False
        panels = self._panels()
        if panels is None and not is_traced:
            self._prepack(may_copy=False)
            panels = self._panels()
        if panels is not None:
            return self._operand(panels, None, engine is DIRECT), True
        data, scales = self._parts()
        if not is_traced:
            data, scales = plain_of(data), plain_of(scales)
        return self._operand(data, scales), False

    @property
    def weight(self) -> Packed[torch.Tensor]:
        return wrap(TORCH, self._operand(*self._parts()))

    def _multiply(
        self, engine: Engine, a: Operand, bias: torch.Tensor | None, dtype: torch.dtype
    ) -> torch.Tensor:
        weight, is_prepacked = self._weights_for(engine)
        keeps_layout = self.low_latency and not is_prepacked
        options = ProductOptions("default", self.may_round, keeps_layout, is_prepacked)
        b = transposed(weight)
        weights = layout_of(b, a[1], self.may_round) if keeps_layout and engine is DIRECT else None
        y: torch.Tensor = engine.multiply(TORCH, a, b, bias, dtype, FORMATS_OWN, options, weights)
        return y

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        a, bias, dtype = read_input(input, self.in_features), self.bias, output_dtype(input)
        # The runtime stacks contiguous matrices itself. At batch 1, reshaping them here and back
        # would take a good part of the product's time.
        is_direct = self.activations is None and TORCH.engine(input, bias) is DIRECT
        if is_direct and len(a[2]) > 1 and input.is_contiguous():
            return self._multiply(DIRECT, a, bias, dtype)
        rows = rows_of(input, self.in_features)
        if self.activations is None:
            a = ordinary(TORCH, rows)
        elif rows.requires_grad and torch.is_grad_enabled():  # the same values, with a gradient
            a = ordinary(TORCH, round(rows, self.activations, dtype=torch.float32))
        else:
            a = quantised(rows, self.activations)
        y = self._multiply(TORCH.engine(a[0], bias), a, bias, dtype)
        return y.view(*input.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        activations = f", activations={self.activations.name}" if self.activations else ""
        return f"{sizes}, bias={self.bias is not None}, format={self.format.name}{activations}"

    def get_extra_state(self) -> torch.Tensor:
        """What the bytes mean, as a tensor so that safetensors can hold it."""
        shape = [self.out_features, self.in_features]
        text = json.dumps({"version": STATE_VERSION, "shape": shape, "format": self.format.spec})
        return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: torch.Tensor) -> None:
        try:
            stored = json.loads(bytes(state.tolist()))
            if stored["version"] > STATE_VERSION:
                raise ValueError(f"its state has version {stored['version']}; upgrade fpgen")
            format, shape = Format(**stored["format"]), tuple(stored["shape"])
        except (KeyError, TypeError, UnicodeError, json.JSONDecodeError):
            raise ValueError(
                "its `_extra_state` is damaged, or was cast to another dtype"
            ) from None
        if format != self.format or shape != (self.out_features, self.in_features):
            raise ValueError(
                f"the state holds {shape} in {format!r}, but the layer is "
                f"{(self.out_features, self.in_features)} in {self.format!r}"
            )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # PyTorch would check this only after it had overwritten the weights.
        if f"{prefix}_extra_state" in state:
            try:
                self.set_extra_state(state[f"{prefix}_extra_state"])
            except ValueError as error:
                raise ValueError(f"cannot load `{prefix}packed_weight`: {error}") from None
        forget_layouts(self.packed_weight)
        super()._load_from_state_dict(state, prefix, *rest)
        self._prepack()

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """What `.to` and its like call. A compiled layer could not prepack for itself."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._prepack()
        return self
