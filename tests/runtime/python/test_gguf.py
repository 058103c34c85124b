"""Four shipped formats decode ggml's codes and scales to the values of the gguf package."""

import gguf
import numpy as np
import pytest

import fpgen
from support import assert_same, normal

NAMES = "q4_0", "q4_1", "q8_0", "iq4_nl"


def type_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def packed_of(blocks, name):
    """A block of ggml's is its fp16 scale, any fp16 offset, and then the codes of 32 elements."""
    format = fpgen.Format(name)
    head, codes = np.split(blocks, [4 if format.offset else 2], axis=-1)
    if format.bits == 4:  # ggml's byte i holds the elements i and i + 16, and ours 2i and 2i + 1
        nibbles = np.concatenate([codes & 15, codes >> 4], axis=-1)
        codes = nibbles[..., ::2] | nibbles[..., 1::2] << 4
    halves = head.copy().view(np.float16)
    offsets = halves[..., 1] if format.offset else None
    return fpgen.Packed(
        codes.reshape(len(blocks), -1), format, scales=halves[..., 0], offsets=offsets
    )


def values_of(blocks, name):
    with np.errstate(invalid="ignore"):
        return gguf.dequantize(blocks.reshape(len(blocks), -1), type_of(name))


@pytest.mark.parametrize("name", NAMES)
def test_random_bytes_under_every_scale(name):
    elements, block_bytes = gguf.GGML_QUANT_SIZES[type_of(name)]
    assert fpgen.Format(name).bits_per_element == 8 * block_bytes / elements
    blocks = np.random.default_rng(0).integers(0, 256, (2**10, 2**6, block_bytes), np.uint8)
    blocks[..., :2] = np.arange(2**16, dtype="<u2").view(np.uint8).reshape(2**10, 2**6, 2)
    assert_same(fpgen.decode(packed_of(blocks, name)), values_of(blocks, name))


@pytest.mark.parametrize("name", NAMES[:3])  # the package cannot quantise to IQ4_NL
def test_what_the_package_quantised(name):
    x = normal(64, 256) + np.linspace(-2, 2, 64, dtype=np.float32)[:, None]
    blocks = gguf.quantize(x, type_of(name)).reshape(64, 8, -1)
    theirs, ours = packed_of(blocks, name), fpgen.encode(x, name)
    assert_same(fpgen.decode(theirs), values_of(blocks, name))
    # ggml rounds elements before it rounds their scale to fp16, so a few codes differ.
    assert_same(fpgen.decode(ours.scales), fpgen.decode(theirs.scales))
    errors = [np.linalg.norm(fpgen.decode(each) - x) for each in (ours, theirs)]
    assert 0.99 * errors[1] <= errors[0] <= errors[1]
