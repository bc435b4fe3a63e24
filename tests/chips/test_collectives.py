"""Each collective against NumPy, the faults between chips, and the time that the links take."""

import json
import re

import numpy as np
import pytest

import sfumato


def collective(operation, chips, operand, result, further=""):
    """Each chip gets a part of x, and gives a part of y, both along the first axis."""
    return f"""
    func.func @main(%x: !model.tensor<{operand}>) -> !model.tensor<{result}> {{
      model.split input "x" axis 0 parts {chips} among {chips}
      %y = graph.{operation} %x among {chips} {further} : {result}
      model.split output "y" axis 0 parts {chips} among {chips}
      func.return %y : !model.tensor<{result}>
    }}"""


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)


@pytest.mark.parametrize("further", ["", "two_shot_from 1"])
@pytest.mark.parametrize("chips", [2, 3, 8])
@pytest.mark.quick_cases(2)
def test_every_chip_gets_the_sum(from_text, chips, further):
    program = from_text(
        collective("all_reduce", chips, "f32[1, n]", "f32[1, n]", further), chips=chips
    )
    for count in (1, 24, 1001, 24_000):
        x = whole_numbers(chips, count)
        result = program.run({"x": x})
        np.testing.assert_array_equal(result.outputs["y"], np.tile(x.sum(0), (chips, 1)))
        assert (result.report.race_check, result.report.simulated_chips) == ("clean", chips)


@pytest.mark.parametrize(
    ("operation", "rows", "result_rows", "reference"),
    [
        ("all_gather", 1, 4, lambda x: np.tile(x, (4, 1))),
        ("reduce_scatter", 4, 1, lambda x: x.reshape(4, 4, -1).sum(0)),
        ("all_to_all", 4, 4, lambda x: x.reshape(4, 4, -1).swapaxes(0, 1).reshape(16, -1)),
    ],
)
def test_the_other_collectives(from_text, tmp_path, operation, rows, result_rows, reference):
    text = collective(operation, 4, f"f16[{rows}, n]", f"f16[{result_rows}, n]")
    program = from_text(text, chips=4)
    for count in (3, 5000):
        x = whole_numbers(4 * rows, count).astype(np.float16)
        np.testing.assert_array_equal(program.run({"x": x}).outputs["y"], reference(x))
        evaluated = sfumato.load(tmp_path / "k.mlir").evaluate({"x": x})
        np.testing.assert_array_equal(evaluated["y"], reference(x))


def test_every_chip_rounds_a_sum_alike(from_text):
    x = np.random.default_rng(0).normal(size=(8, 800)).astype(np.float32)
    one_shot, two_shots = (
        from_text(collective("all_reduce", 8, "f32[1, 800]", "f32[1, 800]", further), chips=8)
        .run({"x": x})
        .outputs["y"]
        for further in ("two_shot_from 9999", "two_shot_from 1")
    )
    assert len(np.unique([*one_shot, *two_shots], axis=0)) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('input "x"', 'input "z"', "no input 'z'; it has x"),
        ('input "x"', 'weight "x"', "loads no weight 'x'"),
        ("axis 0", "axis 5", "with no axis 5"),
        ("%x among 2", "%x among 3", "needs groups of 3 chips, but the program is for 2"),
        ("%x among 2", "%x among 1", "at least 2 chips"),
        ("all_reduce", "all_gather", "first axis of its result must be 2 times the other's"),
        ("all_reduce", "all_to_all", "into 2 parts"),
        ("all_reduce", "dispatch", "has 1 operands, but needs 2"),
    ],
)
def test_a_malformed_split_is_refused_at_its_line(from_text, old, new, message):
    text = collective("all_reduce", 2, "f32[1, 8]", "f32[1, 8]").replace(old, new)
    with pytest.raises(sfumato.InputError, match=rf"k\.mlir:\d+.*{message}"):
        from_text(text, chips=2).time()


@pytest.fixture
def edited(from_text, tmp_path):
    """Runs an all-reduce between two chips, after an edit of its aicore IR."""

    def run(pattern, replacement):
        text = collective("all_reduce", 2, "f32[1, 64]", "f32[1, 64]")
        from_text(text, chips=2, disable="superkernel").save(tmp_path / "saved.mlir")
        text, count = re.subn(pattern, replacement, (tmp_path / "saved.mlir").read_text())
        assert count
        return from_text(text).run({"x": whole_numbers(2, 64)})

    return run


def test_a_missing_wait_is_a_race_that_names_both_chips(edited):
    with pytest.raises(sfumato.Fault, match="race on") as caught:
        edited(r"aicore\.wait_peer .*", "")
    accesses = re.findall(r"k\.mlir:\d+.*aicore\.copy .* chip (\d) (\w+)", str(caught.value))
    assert {chip for chip, _ in accesses} == {"0", "1"}
    assert {verb for _, verb in accesses} == {"reads", "writes"}


def test_a_chip_that_skips_a_collective_is_named_in_the_deadlock(edited):
    only_on_chip_0 = r"""
      %own_rank = model.rank among 2 : index
      %first_rank = arith.constant 0 : index
      %takes_part = arith.cmpi eq, %own_rank, %first_rank : index
      scf.if %takes_part {
        \g<0>
      }"""
    with pytest.raises(sfumato.Fault, match=r"deadlock(.|\n)*waits for chip 1, which has ended"):
        edited(r"aicore\.launch @all_reduce.*", only_on_chip_0)


def test_waits_that_nobody_raises_are_a_deadlock(edited):
    with pytest.raises(sfumato.Fault, match=r"deadlock(.|\n)*chip 0 waits for chip 1"):
        edited(r"aicore\.raise_peer .*", "")


def test_one_chip_takes_about_as_long_as_all_that_it_stands_for(from_text):
    program = from_text(collective("all_reduce", 4, "f32[1, n]", "f32[1, n]"), chips=4)
    timed = program.time({"n": 100_000})
    ran = program.run({"x": whole_numbers(4, 100_000)}).report
    assert (timed.simulated_chips, ran.simulated_chips) == (1, 4)
    assert timed.time_us == pytest.approx(ran.time_us, rel=0.1)
    assert timed.link_bytes == ran.link_bytes == 2 * 3 * 100_000  # Two shots, of a quarter each.


def test_a_large_transfer_takes_what_its_link_allows(from_text, target_with):
    text = collective("all_reduce", 2, "f32[1, 1000000]", "f32[1, 1000000]")
    for rate in (10, 20):
        report = from_text(text, target=target_with(network__pair_gb_per_s=rate), chips=2).time()
        assert 1 < report.time_us / (4e3 / rate) < 1.1
        assert report.link_utilization > 0.9
        assert report.exposed_communication_us > 0.9 * report.time_us


MATMUL_AND_ALL_REDUCE = """
func.func @main(%x: !model.tensor<f16[{m}, {k}]>, %w: !model.tensor<f16[{k}, {n}]>)
    -> !model.tensor<f16[{m}, {n}]> {{
  %p = graph.matmul %x, %w : f16[{m}, {n}]
  %y = graph.all_reduce %p among {chips} : f16[{m}, {n}]
  func.return %y : !model.tensor<f16[{m}, {n}]>
}}"""


def test_a_matmul_hides_its_all_reduce(from_text):
    text = MATMUL_AND_ALL_REDUCE.format(m=3072, k=4096, n=1024, chips=8)
    on, off = (from_text(text, chips=8, disable=x).time() for x in ([], "overlap-collectives"))
    assert on.time_us < 0.9 * off.time_us
    assert on.exposed_communication_us < 0.6 * off.exposed_communication_us


def test_the_chunks_of_an_overlapped_matmul_are_right(from_text, target_with):
    text = MATMUL_AND_ALL_REDUCE.format(m=600, k=1024, n=256, chips=2)
    program = from_text(text, target=target_with(chip__cube_cores=1), chips=2)
    x, w = (
        np.sign(whole_numbers(*shape)).astype(np.float16) for shape in ((600, 1024), (1024, 256))
    )
    result = program.run({"x": x, "w": w})
    assert sum(kernel.name.startswith("all_reduce") for kernel in result.report.kernels) > 1
    np.testing.assert_array_equal(result.outputs["y"], 2 * x.astype(float) @ w.astype(float))


@pytest.mark.slow
def test_calibrate_finds_the_rate_of_a_link(run, from_text, target_with, tmp_path):
    slow = target_with(network__pair_gb_per_s=12)
    program = from_text(collective("all_reduce", 2, "f16[n]", "f16[n]"), target=slow, chips=2)
    rows = [
        f"all_reduce;910B2;2;{2 * n};bf16;{program.time({'n': n}, 'warm').time_us}"
        for n in (2**12, 2**17, 2**18, 2**19)
    ]
    header = "Op;Chip;Chips;Bytes;Dtype;Duration_us"
    (tmp_path / "c.csv").write_text("\r\n".join([header, *rows]), encoding="utf-8-sig")
    status, output = run("calibrate c.csv -o fitted.toml --json c.json")
    assert status == 0, output
    assert json.loads((tmp_path / "c.json").read_text())["rows"][-1]["error"] < -0.3
    fitted = sfumato.targets.load_target(tmp_path / "fitted.toml")
    assert fitted.network.pair_gb_per_s == pytest.approx(12, rel=0.1)


def test_calibrate_names_a_bad_count_of_chips(run, tmp_path):
    (tmp_path / "c.csv").write_text(
        "op,chip,chips,bytes,dtype,duration_us\nall_reduce,A3,x,8,f16,3"
    )
    assert run("calibrate c.csv") == (
        2,
        "error: c.csv:2: chips is 'x', which is not a whole number above 0\n",
    )


def test_a_sum_that_only_the_results_type_holds_is_right_at_any_size(from_text):
    text = collective("all_reduce", 2, "f16[1, 64]", "f32[1, 64]", "two_shot_from 1")
    result = from_text(text, chips=2).run({"x": np.full((2, 64), 40000, np.float16)})
    np.testing.assert_array_equal(result.outputs["y"], np.full((2, 64), 80000))
