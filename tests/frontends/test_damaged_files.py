"""Every kind of file, cut short and with bytes changed, either works or is refused."""

import json
import os

import llamas
import numpy as np
import pytest
from onnx_models import make_model, node, normal

import sfumato
from sfumato.api.storage import files, npz
from sfumato.targets import load_target
from sfumato.targets.loader import target_text
from sfumato.tools.calibration.measurements import read_measurements

ROUNDS = int(os.environ.get("DAMAGE_ROUNDS", 24))


def small_model():
    nodes = [
        node("Conv", "x k", "a", pads=[1, 1], strides=[2]),
        node("Reshape", "a shape", "b"),
        node("MatMul", "b w", "c"),
        node("Softmax", "c", axis=1),
    ]
    constants = {"k": normal(2, 2, 3), "shape": np.array([-1, 4]), "w": normal(4, 5)}
    return make_model(nodes, {"x": (np.float32, ["n", 2, 4])}, constants)


def run(path):
    program = sfumato.compile(path)
    program.run(program.random_inputs({"n": 2}))


def sample(kind, folder):
    """Writes a good file. Returns its path, and what uses it."""
    path = folder / f"m.{kind}"
    if kind == "onnx":
        path.write_bytes(small_model().SerializeToString())
        return path, run
    if kind in ("graph", "tile", "aicore", "safetensors"):
        model = make_model(
            [node("MatMul", "x w", "a"), node("Exp", "a")],
            {"x": (np.float32, ["n", 4])},
            {"w": normal(4, 5)},
        )
        level, ir = "aicore" if kind == "safetensors" else kind, folder / "m.mlir"
        sfumato.compile(model, to=level, dims={"n": 2}).save(ir)
        return folder / "m.weights.safetensors" if kind == "safetensors" else ir, lambda _: run(ir)
    if kind == "npz":
        np.savez_compressed(path, x=normal(2, 3), y=np.arange(4))
        return path, npz.read_arrays
    if kind == "toml":
        path.write_text(target_text(load_target()))
        return path, load_target
    if kind == "csv":
        path.write_text(
            "op,dtype,shape,duration_us\nmatmul,fp16,m=16 n=64 k=64,3.5\nadd,fp32,n=64 nb=1,2\n"
        )
        return path, read_measurements
    (folder / "config.json").write_text(json.dumps({**llamas.BASE, "model_type": "llama"}))
    return folder / "config.json", sfumato.load


@pytest.mark.parametrize(
    "kind", ["onnx", "graph", "tile", "aicore", "safetensors", "npz", "toml", "csv", "json"]
)
@pytest.mark.quick_cases(3)
def test_damage_never_gives_a_traceback(kind, tmp_path):
    path, use = sample(kind, tmp_path)
    use(path)
    good, rng, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for number in range(ROUNDS):
        data, at = bytearray(good), rng.integers(len(good))
        if number % 4 == 0:
            del data[at:]
        elif number % 4 == 1:
            del data[at : at + rng.integers(1, 9)]
        else:
            data[at] = rng.integers(256) if number % 4 == 2 else good[rng.integers(len(good))]
        path.write_bytes(data)
        try:
            use(path)
        except (sfumato.InputError, sfumato.Fault):
            refusals += 1
    assert refusals >= ROUNDS // 6


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def write():
        with files.writing(tmp_path / "out") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


@pytest.mark.parametrize(
    ("name", "size", "read"),
    [
        ("m.onnx", 2**31, sfumato.load),
        ("m.mlir", 2**26, sfumato.load),
        ("config.json", 2**27, sfumato.load),
        ("t.toml", 2**20, load_target),
        ("m.csv", 2**30, read_measurements),
    ],
)
def test_a_file_past_its_limit_is_not_read(tmp_path, name, size, read):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size + 1)
    with pytest.raises(sfumato.InputError, match=f"over the limit of {size}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "message"),
    [([1] * 33, "rank 33 is over the limit"), ([2**25] * 2, "over the limit of 2814")],
)
def test_a_tensor_past_the_limits(from_text, shape, message):
    with pytest.raises(sfumato.InputError, match=f"input 'x': .*{message}"):
        sfumato.load(make_model([node("Neg", "x")], {"x": (np.float32, shape)}))
    with pytest.raises(sfumato.InputError, match="over the limit of 2814"):
        sfumato.compile(small_model(), dims={"n": 2**47})
    with pytest.raises(sfumato.InputError, match=f"k.mlir:1:.*{message}"):
        from_text(f"func.func @main(%x: !model.tensor<f32{shape}>) {{ func.return }}")
