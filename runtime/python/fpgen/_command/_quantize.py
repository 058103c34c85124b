"""Quantises a model's folder, and writes its weights and its config."""

import argparse
import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

import fpgen.torch
from fpgen._command._inputs import calibration_from, device_named, load_model
from fpgen._command._sizes import Layer, packed_layers, size_of


def _summary(layers: list[Layer]) -> dict[str, Any]:
    size, elements = size_of(layers)
    return {"layer_count": len(layers), "bits": 8 * size / elements, "bytes": size}


def _formats(layers: list[Layer], output: Path) -> list[dict[str, Any]]:
    formats = []
    for format in dict.fromkeys(layer.format for layer in layers):
        own = [layer for layer in layers if layer.format == format]
        file = Path("specs", f"{format.name}.yaml")
        formats.append(
            {
                "name": format.name,
                **_summary(own),
                "layers": [layer.name for layer in own],
                "spec_file": str(file) if (output / file).exists() else None,
            }
        )
    return sorted(formats, key=lambda format: format["bits"])


def _is_slow(tensor: torch.Tensor) -> bool:
    """Without instructions for them, a CPU multiplies 16-bit floats many times slower than f32."""
    has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    is_native = tensor.dtype == torch.bfloat16 and has_bf16
    return tensor.is_cpu and tensor.dtype in (torch.float16, torch.bfloat16) and not is_native


@contextlib.contextmanager
def _widened_if_slow(model: torch.nn.Module) -> Iterator[None]:
    """Afterwards, each tensor that is not packed has its own dtype and values again."""
    narrow = [(t, t.dtype) for t in (*model.parameters(), *model.buffers()) if _is_slow(t)]
    for tensor, _ in narrow:
        tensor.data = tensor.data.float()
    yield
    for tensor, dtype in narrow:
        tensor.data = tensor.data.to(dtype)


def _save(model: Any, output: Path) -> None:
    # The command copies the folder's own generation_config.json. transformers would refuse to save
    # some that it loads.
    model.generation_config = transformers.GenerationConfig()
    model.save_pretrained(output)
    (output / "generation_config.json").unlink(missing_ok=True)
    for file in output.glob("*.safetensors"):  # safetensors lets only their owner read them
        shutil.copymode(output / "config.json", file)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    output, bits = Path(arguments.output), dict(arguments.variants).get("bits")
    model = load_model(arguments.model, "auto", device_named(arguments.device))
    bytes_in = sum(parameter.nbytes for parameter in model.parameters())
    with _widened_if_slow(model):
        fpgen.torch.quantize(
            model,
            arguments.to,
            float(bits) if bits else None,
            calibration_from(arguments.calibration, arguments.model, model),
            exclude=arguments.exclude,
            include=arguments.include,
            specs=output / "specs" if bits else None,
        )
    _save(model, output)
    layers = packed_layers(model)
    return {
        **_summary(layers),
        "bytes_in": bytes_in,
        "bytes_out": sum(file.stat().st_size for file in output.glob("*.safetensors")),
        "formats": _formats(layers, output),
    }
