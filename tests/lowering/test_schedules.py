"""A schedule in the IR decides how a kernel runs, and never what it computes."""

import re

import numpy as np
import pytest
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


def test_dear_barriers_keep_a_row_whole(target_with):
    target = target_with(sync__all_core_signal_us=5)
    source = EXAMPLES / "softmax.mlir"
    assert len(sfumato.compile(source, dims={"rows": 1}).time().kernels) == 2
    assert len(sfumato.compile(source, target, dims={"rows": 1}).time().kernels) == 1
    assert sfumato.compile(source, target).time({"rows": 1}).time_us < 40


def test_attention_with_one_key_in_a_tile_is_refused(tmp_path):
    path = with_schedule(tmp_path, "causal_attention.mlir", {}, "attention, tile = [16, 1]")
    with pytest.raises(sfumato.InputError, match="needs at least 2 keys"):
        sfumato.compile(path)
