"""fpgen.Format, which wraps a format handle of the runtime. The runtime reads and checks specs."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from fpgen import _native

WHOLE = -1  # a side of a block that is as long as the matrix

ScaleRule: TypeAlias = Literal[
    "floor", "round_up", "even", "amax", "delayed", "autoflex", "search", "mean"
]

_PARTS = "element", "scale", "zero_point", "offset"  # the keys whose values are formats
_LIMITS = "max", "min_normal", "min_positive", "epsilon"
_PLAIN_ATTRIBUTES = "name", "kind", "bits", "storage_bits", "bits_per_element", *_LIMITS


class Format:
    """A number format, from a shipped name, a dtype, a spec's path, or a spec's keys.

        Format("e4m3")
        Format("mine.yaml")
        Format(exponent_bits=3, mantissa_bits=3, nan="none")
        Format(kind="scaled", element="e2m1", scale="bf16", block=24)

    Formats are immutable. Two formats are equal if they differ only in name. The widths and limits
    of a scaled format are those of its element.
    """

    __module__ = "fpgen"

    name: str
    kind: Literal["float", "int", "table", "scaled"]
    bits: int
    storage_bits: int
    bits_per_element: float  # with the element's share of its block's scale and offset
    max: float
    min_normal: float
    min_positive: float
    epsilon: float
    element: Format | None
    scale: Format | None
    zero_point: Format | None
    offset: Format | None
    signed_scale: bool
    scale_rule: ScaleRule | None

    _handle: _native.Handle
    _identity: str  # the spec as JSON, without the name
    _text: str  # the same with the name; pickles and PyTorch's operators pass this
    _block: tuple[int, int]  # rows and columns, each of which may be WHOLE
    _offset_format: Format | None  # `zero_point` or `offset`, whichever the format has
    _scale_entry_bytes: int  # of a block's scale, and of the zero point or offset after it
    _has_tensor_scale: bool
    _is_stochastic: bool

    def __init__(self, name_or_path: FormatLike | None = None, /, **keys: Any) -> None:
        if (name_or_path is None) != bool(keys):
            raise TypeError("Format takes either a name or a path, or a spec's keys")
        if name_or_path is None:
            self._describe(_native.parse_format(as_yaml(keys)))
        else:
            vars(self).update(vars(as_format(name_or_path)))

    def _describe(self, handle: _native.Handle) -> None:
        info = _native.describe_format(handle)
        spec = json.loads(info["spec"], object_hook=_with_booleans)
        if info["kind"] in ("int", "table") and info["storage_bits"] != info["bits"]:
            spec["storage_bits"] = info["storage_bits"]  # see `in_words`
        parts = {key: info[key] and from_handle(info[key]) for key in _PARTS}
        offset = parts["zero_point"] or parts["offset"]
        vars(self).update(
            {key: info[key] for key in _PLAIN_ATTRIBUTES} | parts,
            signed_scale=spec.get("signed_scale", False),
            scale_rule=spec.get("scale_rule"),
            _offset_format=offset,
            _scale_entry_bytes=sum(p.storage_bits // 8 for p in (parts["scale"], offset) if p),
            _handle=handle,
            _identity=json.dumps(spec),
            _text=json.dumps({"name": info["name"], **spec}),
            _block=(info["block_rows"], info["block_columns"]),
            _has_tensor_scale=info["tensor_scale"],
            _is_stochastic=spec.get("element", spec).get("rounding") == "stochastic",
        )

    @property
    def spec(self) -> dict[str, Any]:
        """The keys, with their defaults, for `Format(**spec)`. Saved as JSON, it is a spec file."""
        return _split(self._text)[0]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Format is immutable; make another with `{name}` among its keys")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Format) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        if self.name in shipped_formats() and self == load(self.name):
            return f"Format({self.name!r})"
        return f"Format({', '.join(f'{key}={value!r}' for key, value in self.spec.items())})"

    def __getstate__(self) -> str:
        return self._text

    def __setstate__(self, text: str) -> None:
        vars(self).update(vars(from_text(text)))


class TorchDtype(Protocol):
    """Stands for torch.dtype, because a user's type checker may not have PyTorch."""

    def to_real(self) -> object: ...


FormatSource: TypeAlias = str | os.PathLike[str] | np.dtype[Any] | type[np.generic] | TorchDtype
FormatLike: TypeAlias = Format | FormatSource


def shipped_formats() -> list[str]:
    """Returns the names of the formats that come with fpgen."""
    return sorted(_native.shipped_formats())


def _with_booleans(keys: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value == "true" if value in ("true", "false") else value for key, value in keys.items()
    }


def _plain(value: object) -> object:
    """Converts the value of a spec's key to the types that JSON has."""
    if isinstance(value, Format):
        return value.spec
    if isinstance(value, os.PathLike | np.dtype | type) or type(value).__name__ == "dtype":
        return os.fsdecode(as_origin(value))
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(member) for member in value]
    return "none" if value is None else value


def as_yaml(keys: Mapping[str, object]) -> str:
    """JSON is valid YAML. Each key gets its own line, so that an error message can point at it."""
    return json.dumps(_plain(keys), indent=1, ensure_ascii=False)


def as_origin(name_or_path: object) -> bytes:
    """Returns the argument for fpg_format_load, which recognises a path by the slash in it."""
    if isinstance(name_or_path, os.PathLike):
        return os.fsencode(os.path.join(".", name_or_path))
    if isinstance(name_or_path, str):
        return os.fsencode(name_or_path)
    if isinstance(name_or_path, np.dtype | type):
        return np.dtype(name_or_path).name.encode()
    if type(name_or_path).__name__ == "dtype":  # a torch.dtype, without importing PyTorch
        return str(name_or_path).removeprefix("torch.").encode()
    raise TypeError(f"expected a Format, a name, a dtype or a path, not {name_or_path!r:.80}")


def from_handle(handle: _native.Handle) -> Format:
    made = object.__new__(Format)
    made._describe(handle)
    return made


def _split(text: str) -> tuple[dict[str, Any], int | None]:
    """Splits `Format._text` into a valid spec and the argument of `in_words`, if it needs one."""
    spec: dict[str, Any] = json.loads(text)
    return spec, spec.pop("storage_bits", None) if "kind" in spec else None


@functools.lru_cache(maxsize=4096)
def from_text(text: str) -> Format:
    spec, word_bits = _split(text)
    made = Format(**spec)
    return in_words(made, word_bits) if word_bits else made


def from_stored_spec(spec: Any) -> Format:
    """Refuses a part, such as `element`, given as a string, which could make us open any file."""

    def stands_alone(keys: Any) -> bool:
        return isinstance(keys, dict) and all(
            stands_alone(part) for key, part in keys.items() if key.lower() in _PARTS
        )

    if not stands_alone(spec):
        raise ValueError(f"a stored format must be a whole spec, not {spec!r:.80}")
    return Format(**spec)


def in_words(format: Format, bits: int) -> Format:
    """Pads each code to `bits`, as ml_dtypes stores an int4 in a byte. Scales are padded too.

    The spec of an int or a table has no key for this padding, so `Format._text` adds one.
    """
    return from_handle(_native.format_in_words(format._handle, bits))


_named: dict[object, Format] = {}


def load(source: FormatSource) -> Format:
    """Names and dtypes are cached. A file is read each time, because it may have changed."""
    known = _named.get(source) if type(source) is str or source.__hash__ is not None else None
    if known is None:
        origin = as_origin(source)
        known = from_handle(_native.load_format(origin))
        if not _native.is_spec_path(origin):
            _named[source] = known
    return known


def as_format(format: FormatLike) -> Format:
    return format if isinstance(format, Format) else load(format)


F32 = from_handle(_native.f32)
F64 = from_handle(_native.f64)
