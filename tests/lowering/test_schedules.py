"""A schedule in the IR decides how a kernel runs, and never what it computes."""

import re

import numpy as np
import pytest
from graphs import graph_model
from paths import EXAMPLES

import sfumato


def with_schedule(tmp_path, name, dims, schedule):
    """The example's graph IR, with its first schedule edited as text."""
    text = str(sfumato.compile(EXAMPLES / name, to="graph", dims=dims).module)
    path = tmp_path / "edited.mlir"
    path.write_text(re.sub(r"#graph.schedule<.*?>", f"#graph.schedule<{schedule}>", text, count=1))
    return path


@pytest.mark.parametrize(
    ("name", "dims", "schedule"),
    [
        ("bias_gelu.mlir", {"rows": 70}, "vector, tile = [3, 100], cores = 5"),
        ("bias_gelu.mlir", {"rows": 70}, "vector, tile = [2, 1024], l2 = bypass"),
        ("softmax.mlir", {"rows": 1}, "vector, tile = [1, 1024], splits = 3"),
        ("feed_forward.mlir", {"tokens": 70}, "matmul, tile = [16, 48, 64]"),
        (
            "decode_attention.mlir",
            {"batch": 1, "cached": 700},
            "attention, tile = [4, 128], splits = 2",
        ),
    ],
)
def test_an_edited_schedule_changes_the_time_and_not_the_values(tmp_path, name, dims, schedule):
    default = sfumato.compile(EXAMPLES / name, dims=dims)
    inputs = default.random_inputs()
    result = sfumato.compile(with_schedule(tmp_path, name, dims, schedule)).run(inputs)
    assert result.report.time_us != default.time().time_us
    for output, expected in sfumato.load(EXAMPLES / name).evaluate(inputs).items():
        rounding = 2e-3 if result.outputs[output].dtype == np.float16 else 2e-5
        np.testing.assert_allclose(
            result.outputs[output], expected, atol=rounding * abs(expected).max()
        )


def staggered_matmul(tmp_path, sizes, stagger, tile):
    m, n, k = sizes
    path = tmp_path / "staggered.mlir"
    y = f"!model.tensor<f32[{m}, {n}]>"
    schedule = f"#graph.schedule<matmul, tile = {tile}, stagger = {stagger}>"
    path.write_text(f"""func.func @main(%x: !model.tensor<f16[{m}, {k}]>,
                                        %w: !model.tensor<f16[{k}, {n}]>) -> {y} {{
      %y = graph.fusion (%a = %x, %b = %w) attributes {{schedule = {schedule}}} {{
        %p = graph.matmul %a, %b : f16[{m}, {n}]
        %r = graph.cast %p : f32[{m}, {n}]
        graph.yield %r : {y}
      }}
      func.return %y : {y}
    }}""")
    return sfumato.compile(path)


@pytest.mark.parametrize("k", [1, 64, 65, 200, 700])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_stagger_sums_each_step_of_k_once(tmp_path, k, is_named):
    """The values are small integers, so that any order gives the exact sum."""
    sizes = ("m", 150, "k") if is_named else (70, 150, k)
    random = np.random.default_rng(k)
    x = random.integers(-1, 2, (70, k)).astype(np.float16)
    w = random.integers(-2, 3, (k, 150)).astype(np.float16)
    result = staggered_matmul(tmp_path, sizes, 5, [32, 48, 64]).run({"x": x, "w": w})
    np.testing.assert_array_equal(result.outputs["y"], x.astype(np.float64) @ w)
    assert result.report.race_check == "clean"


def test_a_stagger_gains_where_cores_share_an_operand_that_misses(tmp_path):
    in_step, staggered = (
        staggered_matmul(tmp_path, (1536, 1024, 4096), stagger, [256, 128, 256]).time().time_us
        for stagger in (1, 8)
    )
    assert staggered < 0.85 * in_step


def test_a_schedule_that_does_not_fit_is_shown_with_its_line_and_bytes(tmp_path):
    path = with_schedule(
        tmp_path, "feed_forward.mlir", {"tokens": 512}, "matmul, tile = [512, 256, 64]"
    )
    with pytest.raises(sfumato.InputError) as refusal:
        sfumato.compile(path)
    headline, source, caret, hint = str(refusal.value).split("\n")
    assert re.match(r".*edited.mlir:\d+:5: .* needs at least 524288 bytes .* of l0c", headline)
    assert source.index("%") == caret.index("^")
    assert hint == "hint: use a smaller tile"


def test_dear_barriers_and_counters_keep_a_row_whole(target_with):
    target = target_with(sync__all_core_signal_us=5, bandwidth__same_line_ns=5000)
    source = EXAMPLES / "softmax.mlir"
    assert len(sfumato.compile(source, dims={"rows": 1}).time().kernels) == 2
    assert len(sfumato.compile(source, target, dims={"rows": 1}).time().kernels) == 1
    assert sfumato.compile(source, target).time({"rows": 1}).time_us < 40


def test_attention_with_one_key_in_a_tile_is_refused(tmp_path):
    path = with_schedule(tmp_path, "causal_attention.mlir", {}, "attention, tile = [16, 1]")
    with pytest.raises(sfumato.InputError, match="needs at least 2 keys"):
        sfumato.compile(path)


@pytest.mark.parametrize(("length", "keeps"), [(1, False), (300, True)])
def test_a_stored_schedule_outlives_fixed_sizes_if_it_still_suits(tmp_path, length, keeps):
    model = graph_model({"x": "f32[4, n]"}, "%y = graph.reduce %x kind sum axis 1 : f32[4, 1]")
    sfumato.compile(model, to="graph").save(tmp_path / "m.mlir")
    graph_ir = sfumato.compile(tmp_path / "m.mlir", dims={"n": length}, to="graph").module
    assert ("short_rows" in str(graph_ir)) == keeps
    program = sfumato.compile(tmp_path / "m.mlir", dims={"n": length})
    outputs = program.run({"x": np.ones((4, length), np.float32)}).outputs
    np.testing.assert_array_equal(outputs["y"], np.full((4, 1), length))
