"""What `sfumato calibrate` takes a file's numbers and labels to mean."""

import pytest

import sfumato
from sfumato.tools.calibration.chips import target_for
from sfumato.tools.calibration.measurements import Measurement, read_measurements


def read(tmp_path, *lines):
    (tmp_path / "m.csv").write_text("\n".join(["op;dtype;shape;duration_us", *lines]), "utf-8")
    return [row.duration_us for row in read_measurements(tmp_path / "m.csv").rows]


def rows(durations):
    return [f"add;fp16;n=64 nb=1;{duration}" for duration in durations]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2,75", "4,125"], [2.75, 4.125]),
        (["4,125", "0,125"], [4.125, 0.125]),
        (["4,125", "1.234,5", "1.234.567"], [4.125, 1234.5, 1234567]),
        (["1.234", "7"], [1.234, 7]),
        (["1.234", "1,234.5", "1e3", "2.5 µs", "1 234.5"], [1.234, 1234.5, 1000, 2.5, 1234.5]),
    ],
)
def test_a_column_has_one_decimal_mark(tmp_path, cells, values):
    assert read(tmp_path, *rows(cells)) == values


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            rows(["2,75", "1.234"]),
            "m.csv:3: the duration '1.234' is ambiguous; write 1234 or 1,2340",
        ),
        (rows(["4,125"]), "'4,125' is ambiguous"),
        (rows(["2,75", "2.5", "1.234"]), "'1.234' is ambiguous"),
        (rows(["1,2.5"]), "'1,2.5' is not a positive number"),
        (rows(["2;75"]), "m.csv:2: this row has 5 cells, but the header has 4"),
        ([";;;ms", *rows(["2"])], "m.csv:2: this row gives the unit ms"),
        (["add;;;2"], "the shape '' is not a list"),
    ],
)
def test_a_cell_that_could_be_misread_is_named(tmp_path, lines, cause):
    with pytest.raises(sfumato.InputError, match=cause):
        read(tmp_path, *lines)


def test_units_totals_and_notes_are_no_measurements(tmp_path):
    lines = ["name;type;sizes;[µs]", *rows(["2,5"]), "Total;;;2,5", ";;;2,5", "Measured in May"]
    assert read(tmp_path, *lines) == [2.5]


def measured_on(label, cores=None):
    return Measurement(2, label, "add", "fp16", {}, 1.0, cores)


@pytest.mark.parametrize(
    ("label", "cores", "name", "clock"),
    [
        ("Ascend910B4-1", None, "910b4", 1500),
        ("310P3", None, "310p", 1060),
        ("Ascend 950PR", None, "950", 1650),
        ("910B2 run 20250101095012", None, "910b2", 1800),
        ("24c-1950MHz", 24, "910b1", 1950),
        ("910B-sweep", 24, "910b2", 1800),
    ],
)
def test_a_label_names_or_describes_the_chip(label, cores, name, clock):
    target = target_for(measured_on(label, cores))
    assert (target.name, target.chip.clock_mhz) == (name, clock)


@pytest.mark.parametrize(
    ("label", "cores"),
    [
        ("Atlas 300I", 24),
        ("run 950", 24),
        ("910B", None),
        ("8c-1060MHz", 8),
        ("910B2 or 910B3", 24),
    ],
)
def test_the_chip_is_never_guessed(label, cores):
    with pytest.raises(sfumato.InputError, match=r"cannot tell which chip .* give --target"):
        target_for(measured_on(label, cores))


def test_a_profiles_file_name_says_nothing_of_the_chip(tmp_path):
    path = tmp_path / "op_summary_20250101095012.csv"
    path.write_text(
        "OP Type,Task Duration(us),Input Shapes,Input Data Types,Output Shapes,Output Data Types\n"
        "Cast,2,9,DT_BF16,9,FLOAT\n"
    )
    with pytest.raises(sfumato.InputError, match="does not say which chip"):
        target_for(read_measurements(path).rows[0])
