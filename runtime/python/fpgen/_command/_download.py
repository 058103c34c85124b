"""Fetches a model from the Hugging Face Hub into its cache."""

import argparse
from typing import Any

import huggingface_hub

# The weights as safetensors, the configs, the tokenizer and the licence. A repository may also hold
# the same weights several times over for other runtimes.
WANTED = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.md", "LICENSE*", "NOTICE*"]
UNWANTED = ["onnx/*", "openvino/*", "coreml/*", "original/*", "runs/*", "consolidated*"]


def download(name: str) -> str:
    """Returns the model's folder."""
    try:
        return huggingface_hub.snapshot_download(
            name, allow_patterns=WANTED, ignore_patterns=UNWANTED
        )
    except (OSError, ValueError) as error:
        raise ValueError(
            f"there is no folder `{name}`, and the Hugging Face Hub did not give a "
            f"model of that name: {error}"
        ) from error


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"folder": download(arguments.model)}
