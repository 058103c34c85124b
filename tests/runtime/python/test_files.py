"""fpgen.save and fpgen.load."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import fpgen
from fpgen.torch import pack_linears
from support import INVENTED, SHIPPED, WITH_OFFSETS, assert_same, normal, run_command


def assert_same_packed(found, wanted):
    assert (found.format, found.shape) == (wanted.format, wanted.shape)
    assert found.transposed == wanted.transposed
    assert_same(*(fpgen.decode(each, np.float64) for each in (found, wanted)))


@pytest.mark.parametrize(
    "format", [*SHIPPED, *WITH_OFFSETS[2:], INVENTED], ids=lambda f: fpgen.Format(f).name
)
def test_packed_arrays_come_back_and_the_command_reads_them(format, tmp_path):
    shapes = {"vector": (50,), "matrix": (130, 150), "stack": (3, 5, 70), "four": (2, 3, 4, 33)}
    arrays = {name: fpgen.encode(abs(normal(*shape)), format) for name, shape in shapes.items()}
    arrays |= {"transposed": arrays["matrix"].T, "transposed_stack": arrays["stack"].mT}
    path, decoded = tmp_path / "packed.safetensors", tmp_path / "decoded.safetensors"
    fpgen.save(path, arrays)
    found = fpgen.load(path)
    assert found.keys() == arrays.keys()
    run_command("convert", path, decoded, "--to", "fp32")
    values = safetensors.numpy.load_file(decoded)
    for name, wanted in arrays.items():
        assert_same_packed(found[name], wanted)
        assert_same(values[name], fpgen.decode(wanted))


@pytest.mark.parametrize(
    "format", ["mxfp4", "nvfp4", "int8_row", "e4m3", "q4_1", INVENTED], ids=str
)
@pytest.mark.parametrize("shape", [(), (0,), (0, 5), (5, 0), (0, 3, 4), (1, 1)])
def test_small_shapes(format, shape, tmp_path):
    wanted = fpgen.encode(np.ones(shape, np.float32), format)
    fpgen.save(tmp_path / "a.safetensors", {"a": wanted})
    assert_same_packed(fpgen.load(tmp_path / "a.safetensors")["a"], wanted)


def test_ordinary_arrays_are_ordinary_in_the_file(tmp_path):
    arrays = {
        "scalar": np.float64(1.5),
        "strided": normal(4, 6)[::2, ::-1].T,
        "big_endian": np.arange(3, dtype=">i4"),
        "empty": np.empty((0, 2), np.int64),
        'naïve "name"\n': np.array([True, False]),
    }
    fpgen.save(arrays, tmp_path / "a.safetensors")
    for load in fpgen.load, safetensors.numpy.load_file:
        found = load(tmp_path / "a.safetensors")
        assert found.keys() == arrays.keys()
        for name, wanted in arrays.items():
            wanted = np.asarray(wanted, wanted.dtype.newbyteorder("="))
            np.testing.assert_array_equal(found[name], wanted, strict=True)


def test_each_library_gets_its_own_types(tmp_path):
    path, x = tmp_path / "a.safetensors", torch.from_numpy(normal(4, 64))
    arrays = {
        "p": fpgen.encode(x, "nvfp4"),
        "b": x.bfloat16().T,
        "n": normal(3).astype(ml_dtypes.bfloat16),
    }
    fpgen.save(path, arrays)
    tensors, numpys = fpgen.load(path, "cpu"), fpgen.load(path)
    assert torch.equal(fpgen.decode(tensors["p"]), fpgen.decode(arrays["p"]))
    assert tensors["b"].dtype == tensors["n"].dtype == torch.bfloat16
    assert torch.equal(tensors["b"], arrays["b"])
    assert_same(fpgen.decode(numpys["b"]), arrays["b"].float().numpy())


@pytest.mark.parametrize("format", ["fp8_row", "fp8_block", "mxfp4", "nvfp4", "nf4", "q4_1"])
def test_it_loads_what_the_command_wrote(format, tmp_path):
    source, packed, decoded = (tmp_path / f"{name}.safetensors" for name in "abc")
    weights = {"layer.weight": normal(130, 256), "mlp.experts.up": normal(3, 50, 64)}
    safetensors.numpy.save_file(weights, source)
    run_command("convert", source, packed, "--to", format, "--include", "up")
    run_command("convert", packed, decoded, "--to", "fp32")
    found, wanted = fpgen.load(packed), fpgen.load(decoded)
    # compressed-tensors stores the reciprocal of a tensor scale, which takes a rounding to undo.
    tolerance = 2**-22 if format == "nvfp4" else 0
    for name in weights:
        np.testing.assert_allclose(fpgen.decode(found[name]), wanted[name], rtol=tolerance)


def test_a_models_state_is_stored_as_the_command_stores_it(tmp_path):
    def network(seed):
        torch.manual_seed(seed)
        return torch.nn.Sequential(torch.nn.Linear(70, 40), torch.nn.Linear(40, 5))

    plain, converted, saved = (tmp_path / f"{name}.safetensors" for name in "abc")
    fpgen.save(plain, network(0).state_dict())
    run_command("convert", plain, converted, "--to", "nf4")
    model, x = pack_linears(network(0), "nf4"), torch.from_numpy(normal(70))
    fpgen.save(saved, model.state_dict())
    torch.testing.assert_close(*map(safetensors.torch.load_file, (saved, converted)))
    other = pack_linears(network(1), "nf4")
    other.load_state_dict(fpgen.load(converted, "cpu"))
    assert torch.equal(other(x), model(x))


@pytest.mark.parametrize("format", ["int8_row", "fp8_row", "e3m4", "dlfloat16", "mxfp4"])
def test_a_model_that_does_not_know_fpgen_raises(format, tmp_path):
    layer = pack_linears(torch.nn.Linear(8, 8), format)
    fpgen.save(tmp_path / "a.safetensors", layer.state_dict())
    for state in layer.state_dict(), safetensors.torch.load_file(tmp_path / "a.safetensors"):
        with pytest.raises(RuntimeError, match="size mismatch"):
            torch.nn.Linear(8, 8).load_state_dict(state, strict=False)


@pytest.mark.parametrize("format", ["e4m3", "tf32", "bf16"])
def test_a_type_that_safetensors_has_is_stored_as_that(format, tmp_path):
    packed = fpgen.encode(torch.from_numpy(normal(8, 8)), format)
    fpgen.save(tmp_path / "a.safetensors", {"a": packed})
    found = safetensors.torch.load_file(tmp_path / "a.safetensors")["a"]
    assert torch.equal(found.float(), fpgen.decode(packed))


def test_a_file_of_version_2_loads():
    found = fpgen.load(Path(__file__).with_name("version_2.safetensors"))
    wanted = np.array([[[1, -2], [3, 6]], [[64, 96], [-32, 0]]], np.float32)
    assert found["stack"].transposed
    assert_same(fpgen.decode(found["stack"]), wanted)


def test_a_layers_state_of_version_1_loads():
    found = fpgen.load(Path(__file__).with_name("version_1.safetensors"))
    assert (fpgen.decode(found["weight"]).T + found["bias"]).tolist()[0] == [1345, -82]


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path, packed = tmp_path / "a.safetensors", fpgen.encode(normal(2, 32), "mxfp4")
    fpgen.save(path, {"a": normal(2)})
    before = path.read_bytes()
    for arrays, error, message in [
        ({"a": packed, "a_scale": normal(1)}, ValueError, "`a_scale` is taken"),
        ({"a": [1.0]}, TypeError, "`a` must be an array"),
        ({"a": np.array(["text"])}, TypeError, "which safetensors lacks"),
        ({1: packed}, TypeError, "dict from names"),
        (packed, TypeError, "dict from names"),
        ({"a": torch.empty(2, device="meta")}, NotImplementedError, "meta"),
    ]:
        with pytest.raises(error, match=message):
            fpgen.save(path, arrays)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(OSError, match="missing"):
        fpgen.save(tmp_path / "missing" / "a.safetensors", {})


def test_what_cannot_be_loaded(tmp_path):
    path = tmp_path / "a.safetensors"
    with pytest.raises(FileNotFoundError):
        fpgen.load(path)
    fpgen.save(path, {"a": fpgen.encode(normal(2, 32), "mxfp4")})
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"a\.safetensors"):
        fpgen.load(path)
    record = json.dumps({"version": 99})
    safetensors.numpy.save_file({"a": normal(2)}, path, {"fpgen.weights": record})
    with pytest.raises(ValueError, match="version 99"):
        fpgen.load(path)


def test_names_like_another_tools_scales_stay_the_users(tmp_path):
    arrays = {
        "layer.weight": torch.ones(2, 4).to(torch.float8_e4m3fn),
        "layer.weight_scale": torch.full((2, 1), 3.0),
        "layer.scale_weight": torch.ones(1),
    }
    fpgen.save(tmp_path / "a.safetensors", arrays)
    found = fpgen.load(tmp_path / "a.safetensors", "cpu")
    assert {n: t.tolist() for n, t in found.items()} == {n: t.tolist() for n, t in arrays.items()}


def test_the_command_applies_scales_that_were_saved_as_ordinary_arrays(tmp_path):
    weight = torch.ones(2, 4).to(torch.float8_e4m3fn)
    saved, converted = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    fpgen.save(saved, {"L.weight": weight, "L.weight_scale": torch.full((2, 1), 3.0)})
    run_command("convert", saved, converted, "--to", "fp8_tensor")
    assert fpgen.decode(fpgen.load(converted)["L.weight"]) == pytest.approx(np.full((2, 4), 3))
