"""Small files of each kind, for tests/fuzz/weights.c. Usage: fuzz_seeds.py FPGEN FOLDER"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save, save_file

from command import fpgen


def write_integer_seeds(folder: Path) -> None:
    """One layer of 8 x 32, in two groups, as GPTQ, AWQ and compressed-tensors store it."""
    order = np.arange(32, dtype=np.int32) % 2
    beside = {"a.qzeros": np.ones((2, 1), np.int32), "a.scales": np.ones((2, 8), np.float16)}
    usual = {"bits": 4, "group_size": 16}
    weights = {"num_bits": 4, "group_size": 16, "symmetric": False, "actorder": "group"}
    seeds: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "gptq": (
            usual | {"desc_act": True, "dynamic": {"b": {"bits": 3}}},
            beside | {"a.qweight": np.ones((4, 8), np.int32), "a.g_idx": order},
        ),
        "awq": (usual, beside | {"a.qweight": np.ones((32, 1), np.int32)}),
        "compressed-tensors": (
            {"config_groups": {"g": {"weights": weights}}},
            {
                "a.weight_packed": np.ones((8, 4), np.int32),
                "a.weight_scale": np.ones((8, 2), np.float16),
                "a.weight_zero_point": np.ones((1, 2), np.int32),
                "a.weight_shape": np.array([8, 32]),
                "a.weight_g_idx": order,
            },
        ),
    }
    for method, (keys, tensors) in seeds.items():
        config = {"quantization_config": {"quant_method": method} | keys}
        index = {"weight_map": dict.fromkeys(tensors, "1.safetensors")}
        start = f"{json.dumps(config)}\f{json.dumps(index)}\f".encode()
        (folder / f"{method}.folder").write_bytes(start + save(tensors))


def main() -> None:
    folder = Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    values = np.linspace(-1, 1, 64, dtype=np.float32).reshape(2, 32)
    np.save(folder / "plain.npy", values[:, :3])
    np.save(folder / "fortran.npy", np.asfortranarray(values.reshape(2, 4, 8).astype(">f2")))
    np.save(folder / "raw.npy", np.zeros(5, "V1"))
    shutil.copy(Path(__file__).parent.parent / "gen/checkpoint/version_1.safetensors", folder)
    blocks = {
        "e_blocks": np.ones((2, 1, 1, 16), np.uint8),
        "e_scales": np.ones((2, 1, 1), np.uint8),
    }
    save_file(blocks, folder / "experts.safetensors")
    save_file({"a.weight": values}, folder / "plain.safetensors")
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [1, 32]}}
    index = {"weight_map": {"a.weight": "1.safetensors"}}
    for name in ("fp8_tensor", "fp8_row", "mxfp8", "mxfp4", "nvfp4", "int4_group"):
        path = folder / f"{name}.safetensors"
        fpgen("convert", folder / "plain.safetensors", path, "--to", name)
        start = f"{json.dumps(config)}\f{json.dumps(index)}\f".encode()
        path.with_suffix(".folder").write_bytes(start + path.read_bytes())
    write_integer_seeds(folder)


if __name__ == "__main__":
    main()
