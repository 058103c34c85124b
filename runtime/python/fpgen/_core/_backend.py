"""Runs casts and GEMMs: allocates the result in the caller's library, and has the runtime fill it.

A public call checks its arguments, asks `Backend.select` which backend must run it, and calls that
one. This class calls the native module directly. Its subclasses in _tensors/ first go through
PyTorch's dispatcher or autograd, and end up here too.
"""

import functools
import math
from collections.abc import Callable
from types import NoneType
from typing import Any, NamedTuple

from fpgen import _native
from fpgen._core._cast_options import CastOptions
from fpgen._core._format import F64, WHOLE, Format, from_text
from fpgen._core._library import Array, Dtype, Library, Shape
from fpgen._core._operand import Operand, PackedOperand, ScaleArrays, part_layouts


class GemmOptions(NamedTuple):
    """native/gemm.c reads some fields by name, and the matmul operator takes all in this order."""

    accumulation: str = "default"
    may_round: bool = False
    prepacks_b: bool = False  # keep a prepacked copy of B on the GPU, and multiply by that
    batch_invariant: bool = False
    clears_rest: bool = True  # zero the rows after the last group, which takes a launch on a GPU


GEMM_DEFAULTS = GemmOptions()


@functools.lru_cache(maxsize=1024)
def _allocator(library: Library, device: Any, shape: Shape, dtype: Dtype) -> Callable[[], Array]:
    return library.allocator(device, shape, dtype)


@functools.lru_cache(maxsize=1024)
def _part_allocators(
    library: Library, device: Any, shape: Shape, format_text: str
) -> list[Callable[[], Array]]:
    """For the codes, the block scales and the tensor scale. For an absent part it is NoneType."""
    layouts = part_layouts(library, from_text(format_text), shape)
    allocators = [library.allocator(device, *layout) for layout in layouts]
    return allocators + [NoneType] * (3 - len(allocators))


class Backend:
    def __init__(self, library: Library) -> None:
        self.library = library

    def select(self, a: Operand, b: Operand = None, bias: Array = None) -> "Backend":
        """Returns the backend that must run a call on these operands."""
        return self

    def choose_scales(
        self, source: Operand, format: Format, options: CastOptions | None = None
    ) -> ScaleArrays:
        library, shape = self.library, source.shape
        _, scales, tensor_scale = _part_allocators(library, source.device, shape, format._text)
        chosen = ScaleArrays(scales(), tensor_scale())
        if library.formats.get(source.dtype) is F64:
            source = self._to_float32(source)
        _native.choose_scales(library, source, format, options, *chosen)
        if format._has_tensor_scale and 0 in shape:
            chosen.tensor_scale[...] = 1
        return chosen

    def encode(
        self,
        source: Operand,
        format: Format,
        options: CastOptions | None = None,
        given: ScaleArrays | None = None,
        amax: Array = None,
    ) -> PackedOperand:
        """Uses a copy of the `given` scales, if any. Raises `amax` to the largest magnitude."""
        library, shape = self.library, source.shape
        needs_float32 = format.scale is not None or amax is not None
        if needs_float32 and library.formats.get(source.dtype) is F64:
            source = self._to_float32(source)
        codes, scales, tensor_scale = _part_allocators(library, source.device, shape, format._text)
        if given is not None:
            packed = PackedOperand(codes(), format, shape, *map(self._copy, given))
        else:
            packed = PackedOperand(codes(), format, shape, scales(), tensor_scale())
            if format._has_tensor_scale and 0 in shape:  # an empty cast writes nothing
                packed.tensor_scale[...] = 1
        _native.cast(library, source, packed, options, given is not None, amax)
        return packed

    def round(
        self,
        source: Operand,
        format: Format | None,
        dtype: Dtype,
        options: CastOptions | None = None,
        given: ScaleArrays | None = None,
    ) -> Array:
        """Fake-quantises to `format`. Without a format, it only converts to `dtype`."""
        library, shape = self.library, source.shape
        # This skips the property `PackedOperand.device`, whose cost a small `decode` would notice.
        device = source.codes.device if type(source) is PackedOperand else source.device
        scratch = None
        if format is not None and format.scale is not None:
            # The runtime's one-pass fake quantisation picks its own scales, and has room for only
            # four bytes of them in each matrix.
            if given is not None or (format._block[0] == WHOLE and format._scale_entry_bytes > 4):
                packed = self.encode(source, format, options, given)
                return self.round(packed, None, dtype)
            if library.formats.get(source.dtype) is F64:
                source = self._to_float32(source)
            if format._has_tensor_scale or format._block[0] == WHOLE:
                # The runtime needs memory for a scale that spans a whole matrix.
                matrices = math.prod(shape[:-2]) or 1
                scratch = _allocator(library, device, (matrices,), library.float32)()
        result = _allocator(library, device, shape, dtype)()
        _native.cast(library, source, result, options, False, None, format, scratch)
        return result

    def matmul(
        self,
        a: Operand,
        b: Operand,
        bias: Array,
        dtype: Dtype,
        rounding: CastOptions | None = None,
        options: GemmOptions = GEMM_DEFAULTS,
        offsets: Array = None,
        weights: "_native.Weights | None" = None,
    ) -> Array:
        """Each operand is one matrix, or has the result's batch axes.

        With `offsets`, `a` is one matrix, and `b` has one for each group, as `bias` may too.
        `weights` is a prepacked copy of `b`, which is then used in its place.
        """
        library, formats = self.library, self.library.formats
        if formats[dtype] is F64:
            result = self.matmul(a, b, bias, library.float32, rounding, options, offsets, weights)
            return self.round(result, None, dtype)
        result = _allocator(library, a.device, matmul_shape(a, b, offsets), dtype)()
        if offsets is not None and options.clears_rest:
            library.clear_rest(result, offsets)
        if formats.get(a.dtype) is F64:
            a = self._to_float32(a)
        if formats.get(b.dtype) is F64:
            b = self._to_float32(b)
        if bias is not None and formats[bias.dtype] is F64:
            bias = self._to_float32(bias)
        _native.gemm(library, a, weights or b, bias, offsets, result, rounding, options)
        return result

    def unpack(self, prepacked: PackedOperand) -> PackedOperand:
        """Restores the plain layout of prepacked weights, which are outputs x inputs."""
        format, shape = prepacked.format, prepacked.shape
        codes, scales, _ = _part_allocators(self.library, prepacked.device, shape, format._text)
        weight = PackedOperand(codes(), format, shape, scales(), prepacked.tensor_scale)
        _native.unpack(self.library, prepacked.mT, weight.mT)
        return weight

    def _to_float32(self, array: Array) -> Array:
        """Scales and accumulators are f32, so the runtime takes no f64 where they are involved."""
        return self.round(array, None, self.library.float32)

    def _copy(self, array: Array) -> Array:
        """Copies through the runtime, which unlike PyTorch is safe in a forked child."""
        return None if array is None else self.round(array, None, array.dtype)


def matmul_shape(a: Operand, b: Operand, offsets: Array) -> Shape:
    a_shape, b_shape = a.shape, b.shape
    if len(b_shape) == 2 or offsets is not None:
        return (*a_shape[:-1], b_shape[-1])
    return (*b_shape[:-2], a_shape[-2], b_shape[-1])
