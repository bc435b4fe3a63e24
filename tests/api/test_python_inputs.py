"""Models, targets and pipelines that are given as Python values."""

import faulty_passes
import numpy as np
import pytest

import sfumato

TEXT = """func.func @main(%x: !model.tensor<f32[rows, 64]>) -> !model.tensor<f32[rows, 64]> {
  %w = model.weight "w" : f32[64]
  %y = graph.add %x, %w : f32[rows, 64]
  func.return %y : !model.tensor<f32[rows, 64]>
}"""
X = np.random.default_rng(0).standard_normal((5, 64), np.float32)
W = np.arange(64, dtype=np.float32)


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
def test_parse_takes_text_and_weights(text):
    program = sfumato.compile(sfumato.parse(text, {"w": W}))
    np.testing.assert_array_equal(program.run({"x": X}).outputs["y"], X + W)


def test_parse_shows_the_line_of_an_error():
    with pytest.raises(sfumato.InputError, match=r"<text>:3:\d+: .*\n +%y = graph.adz"):
        sfumato.parse(TEXT.replace("add", "adz"))


def test_load_takes_a_module_or_text_and_leaves_the_module_alone(examples):
    path = examples / "softmax.mlir"
    module = sfumato.load(path).module
    before = str(module)
    times = {sfumato.compile(x).time({"rows": 2}).time_us for x in (path, module, path.read_text())}
    assert len(times) == 1
    assert str(module) == before


def test_a_built_model_computes_what_numpy_does():
    weight = np.random.default_rng(1).standard_normal((64, 48)) / 8
    build = sfumato.ModelBuilder()
    x = build.input("x", "f32", ["rows", 64])
    with build.node("projection"):
        scores = build.matmul(build.rms_norm(x, build.weight("gain", W)), build.weight("w", weight))
    result = sfumato.compile(build.finish(p=build.softmax(scores))).run({"x": X})
    normal = X / np.sqrt((X.astype(float) ** 2).mean(1, keepdims=True) + 1e-5) * W
    powers = np.exp(normal @ weight - (normal @ weight).max(1, keepdims=True))
    np.testing.assert_allclose(
        result.outputs["p"], powers / powers.sum(1, keepdims=True), atol=1e-4
    )
    assert "projection" in {node for kernel in result.report.kernels for node in kernel.nodes}


def test_the_builder_names_the_node_that_is_wrong():
    build = sfumato.ModelBuilder()
    x = build.input("x", "f32", [4, 8])
    with pytest.raises(sfumato.InputError, match="node 'matmul_0': "):
        build.matmul(x, x)
    with pytest.raises(sfumato.InputError, match="unknown type 'float'"):
        build.input("y", "float", [1])


@pytest.mark.parametrize(
    "changes",
    [
        {"chip.cube_cores": 4, "bandwidth.hbm_read_gb_per_s": 143},
        {
            "base": "910b2",
            "chip": {"cube_cores": np.int64(4)},
            "bandwidth": {"hbm_read_gb_per_s": 143.0},
        },
        "910b2 with chip.cube_cores=4,bandwidth.hbm_read_gb_per_s=143",
    ],
)
def test_changes_make_the_same_target_as_a_file(examples, target_with, tmp_path, changes):
    source = examples / "bias_gelu.mlir"
    file = target_with(chip__cube_cores=4, bandwidth__hbm_read_gb_per_s=143)
    expected = sfumato.compile(source, file).time({"rows": 64})
    sfumato.compile(source, changes).save(tmp_path / "saved.mlir")
    report = sfumato.compile(tmp_path / "saved.mlir").time({"rows": 64})
    assert (report.time_us, report.target_digest) == (expected.time_us, expected.target_digest)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"memory.l2_byte": 512}, "is memory.l2_bytes meant"),
        ({"chip.cube_cores": 2.5}, "must be a whole number"),
        (7, "a target is a name, a path or a dict"),
    ],
)
def test_bad_changes_are_refused(changes, message):
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.compile(sfumato.parse(TEXT), changes)


def test_a_pipeline_may_be_text_with_a_plugins_pass(tmp_path):
    (tmp_path / "p.py").write_text(
        faulty_passes.WRONG_OPERATION.replace("def pipeline", "def unused")
    )
    model = sfumato.parse(TEXT, {"w": W})
    program = sfumato.compile(
        model, pipeline="mine,cse,default-pipeline", plugins=[tmp_path / "p.py"]
    )
    np.testing.assert_array_equal(program.run({"x": X}).outputs["y"], X - W)
    assert "tile.kernel" in str(
        sfumato.compile(model, pipeline="default-pipeline", to="tile").module
    )
    with pytest.raises(sfumato.InputError, match="graph-fuze"):
        sfumato.compile(model, pipeline="graph-fuze")


@pytest.mark.parametrize("target", [None, "950"])
def test_a_plugin_edits_the_passes_that_default_pipeline_stands_for(target):
    def without_superkernel(steps):
        steps.remove(next(step for step in steps if step.name == "superkernel-merge"))
        return steps

    ran = []
    program = sfumato.compile(
        sfumato.parse(TEXT, {"w": W}),
        target,
        pipeline="cse,default-pipeline",
        edit_pipeline=without_superkernel,
        on_pass=lambda step: ran.append(step.name),
    )
    assert {"cse", "convert-graph-to-tile"} <= set(ran)
    assert "superkernel-merge" not in ran
    result = program.run({"x": X})
    assert result.report.target == (target or "910b2")
    np.testing.assert_array_equal(result.outputs["y"], X + W)


def test_the_memory_of_a_run_adds_up():
    memory = sfumato.compile(sfumato.parse(TEXT), "910b4").time({"rows": 1000}).memory
    assert (memory.weights, memory["states"], memory.capacity) == (W.nbytes, 0, 32 * 2**30)
    assert 0 < memory.other - 2 * 1000 * W.nbytes < 2**14
    assert memory.total == memory.weights + memory.workspace + memory.other


@pytest.mark.parametrize("method", ["matmul", "layer_norm", "rms_norm"])
def test_an_array_is_no_operand(method):
    build = sfumato.ModelBuilder()
    with pytest.raises(sfumato.InputError, match=r"add it with weight\("):
        getattr(build, method)(build.input("x", "f32", [4, 8]), np.ones(8))
