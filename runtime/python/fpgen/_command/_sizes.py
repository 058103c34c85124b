"""The size of a model's packed layers."""

import math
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
    layers = []
    for name, module in model.named_modules():
        if isinstance(module, PackedMatrix):
            weight = module.packed()
            name = name.removesuffix("_parts").removesuffix(".weight")
            layers.append(Layer(name, weight.format, weight.nbytes, math.prod(weight.shape)))
    return layers


def size_of(layers: list[Layer]) -> tuple[int, int]:
    """Their bytes and their elements."""
    return sum(layer.bytes for layer in layers), sum(layer.elements for layer in layers)
