"""The size of a model's packed layers."""

import math
import re
from typing import NamedTuple

import torch

from fpgen._core._format import Format
from fpgen.torch import PackedMatrix


class Layer(NamedTuple):
    name: str
    format: Format
    bytes: int
    elements: int


def packed_layers(model: torch.nn.Module) -> list[Layer]:
    """A parameter that is packed in several parts counts as one layer."""
    layers: dict[str, Layer] = {}
    for name, module in model.named_modules():
        if isinstance(module, PackedMatrix):
            weight = module.packed()
            name = re.sub(r"(\.weight)?_parts\.\d+$", "", name)
            _, _, size, elements = layers.get(name, Layer(name, weight.format, 0, 0))
            size, elements = size + weight.nbytes, elements + math.prod(weight.shape)
            layers[name] = Layer(name, weight.format, size, elements)
    return list(layers.values())


def size_of(layers: list[Layer]) -> tuple[int, int]:
    """Their bytes and their elements."""
    return sum(layer.bytes for layer in layers), sum(layer.elements for layer in layers)
