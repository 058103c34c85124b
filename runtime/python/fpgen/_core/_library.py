"""The interface that fpgen needs from an array library. NumPy and PyTorch each implement it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from fpgen._core._format import F32, F64, Format, in_words, load

Array: TypeAlias = Any  # a numpy.ndarray or a torch.Tensor
Dtype: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]


class Library(ABC):
    name: str
    uint8: Dtype
    float32: Dtype
    formats: dict[Dtype, Format]  # the native module looks up an array's format here

    @abstractmethod
    def read(self, x: Any) -> Any:
        """Returns `x` as an operand. It is converted, or refused, if its dtype has no format."""

    @abstractmethod
    def read_offsets(self, offsets: Any) -> Array:
        """Returns a grouped GEMM's offsets as int32. It must not read a GPU's memory."""

    @abstractmethod
    def clear_rest(self, result: Array, offsets: Array) -> None:
        """Zeroes at least the rows after the last group, before a GEMM writes the others."""

    def format_of(self, dtype: Dtype) -> Format | None:
        return self.formats.get(dtype)

    @abstractmethod
    def result_dtype(self, dtype: Any) -> Dtype:
        """Checks a caller's `dtype` argument, and returns it as a key of `formats`."""

    @abstractmethod
    def allocator(self, device: Any, shape: Shape, dtype: Dtype) -> Callable[[], Array]:
        """Returns a function that allocates such an array. Callers cache it, to save time."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array: ...

    @abstractmethod
    def concatenate(self, arrays: list[Array]) -> Array:
        """Joins arrays along their last axis."""

    @abstractmethod
    def as_int64(self, array: Array) -> Array: ...

    @abstractmethod
    def broadcast(self, array: Array, shape: Shape) -> Array: ...

    @abstractmethod
    def as_bytes(self, array: Array) -> Array:
        """Returns the array as uint8, so that its last axis counts bytes."""

    @abstractmethod
    def random_offset(self, device: Any) -> Array:
        """Returns an array of one 64-bit integer from the library's own random generator."""

    def workspace(self, size: int, gpu: int) -> Array:
        """Allocates a GEMM's workspace on a GPU's current stream."""
        raise NotImplementedError


def format_of_dtype(name: str, item_bytes: int) -> Format | None:
    """Finds a dtype's format by its name, such as "bfloat16", which all the libraries share."""
    if name in ("float32", "float64"):
        return F32 if name == "float32" else F64
    sign, _, width = name.partition("int")
    try:
        if sign in ("", "u") and width.isdigit():
            format = Format(name=name, kind="int", bits=int(width), signed=not sign)
        else:
            format = load(name)
    except ValueError:
        return None
    return in_words(format, 8 * item_bytes)
