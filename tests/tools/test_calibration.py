"""`sfumato calibrate`, on measurements that the simulator makes for a chip with known constants."""

import codecs
import itertools
import json
from pathlib import Path

import pytest

import sfumato
from sfumato.targets import load_target
from sfumato.tools.calibration import graphs, tutorial
from sfumato.tools.calibration.comparison import compare
from sfumato.tools.calibration.measurements import Measurement, read_measurements

HEADER = "chip,cube_cores,op,dtype,shape,duration_us,timing,cache"
TABLE = f"{HEADER}\n910B2,24,add,fp16,n=4096 nb=1,2.5,device,cold\n910B2,24,matmul,bf16,m=16 n=32 k=64 tb=1,1234.5,host,warm\n"
SAVED_AS = {
    "bom, crlf": codecs.BOM_UTF8 + TABLE.replace("\n", "\r\n").encode(),
    "semicolons, decimal commas": TABLE.replace(",", ";").replace(".", ",").encode(),
    "tabs, utf-16": TABLE.replace(",", "\t").encode("utf-16"),
    "title and empty rows": f"Our board\n\n{TABLE},,,\n".encode(),
    "upper case": TABLE.upper().encode(),
    "thousands": TABLE.replace("1234.5", '"1,234.5"').encode(),
}


def read(tmp_path, data):
    (tmp_path / "m.csv").write_bytes(data)
    return read_measurements(tmp_path / "m.csv")


def essence(measurements):
    return [
        (m.op, m.dtype, m.shape_text, m.duration_us, m.timing, m.cache) for m in measurements.rows
    ]


@pytest.mark.parametrize("data", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_as_people_save_it(tmp_path, data):
    assert essence(read(tmp_path, data)) == [
        ("add", "fp16", "n=4096 nb=1", 2.5, "device", "cold"),
        ("matmul", "bf16", "m=16 n=32 k=64 tb=1", 1234.5, "host", "warm"),
    ]


@pytest.mark.parametrize("columns", ["Op Name,OP Type,Task Duration(us)", "Name,Type,Duration(us)"])
def test_msprof_summaries(tmp_path, columns):
    lines = [
        f"{columns},Input Shapes,Input Data Types,Output Shapes,Output Data Types",
        *(
            f'a,MatMulV2,{us},"""8,64;32,64;32""",FLOAT16;FLOAT16;FLOAT,"""8,32""",FLOAT16'
            for us in (3, 4, 50)
        ),
        'b,Mul,2,"""4,8;""",FLOAT;FLOAT,"""4,8""",FLOAT',
        'c,Cast,2,"""9""",DT_BF16,"""9""",FLOAT',
        'd,Transpose,2,"""2,3,5;3""",FLOAT;INT64,"""5,2,3""",FLOAT',
        'e,ReduceSum,2,"""2,3,5;1""",FLOAT;INT64,"""2,1,5""",FLOAT',
        'f,Conv3D,9,"""1,3,8,8""",FLOAT,"""1,3,8,8""",FLOAT',
        "g,MemSet,9,N/A,N/A,N/A,N/A",
        "h,hcom_allReduce_,9,N/A,N/A,N/A,N/A",
    ]
    found = read(tmp_path, "\n".join(lines).encode())
    assert [row[:4] for row in essence(found)] == [
        ("matmul", "fp16", "m=8 n=32 k=64 ta=0 tb=1 bias=1", 4),
        ("mul", "fp32", "n=32 nb=1", 2),
        ("cast", "bf16", "n=9 to=fp32", 2),
        ("transpose", "fp32", "dims=2x3x5 perm=2x0x1", 2),
        ("reduce_sum", "fp32", "rows=2 cols=3 inner=5", 2),
    ]
    assert found.skipped == ["no graph for Conv3D", "no shapes were recorded", "communication"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no header with a column duration_us"),
        (HEADER, "no measurements"),
        ("op,duration_us\nadd,2", "no column 'dtype', 'shape'"),
        (TABLE.replace("2.5", "fast"), "m.csv:2: the duration 'fast' is not a positive number"),
        (TABLE.replace("2.5", '"2,500"'), "m.csv:2: the duration '2,500' is ambiguous"),
        (TABLE.replace(" k=64", ""), "m.csv:3: the shape of matmul lacks k"),
        (f"{HEADER}\n910B2,24,conv,fp16,n=1,2,device,cold", "can be simulated: no graph for conv"),
    ],
)
def test_a_bad_file_exits_with_2(command, tmp_path, text, cause):
    (tmp_path / "m.csv").write_text(text)
    done = command("sfumato", "calibrate", "m.csv", "-o", "t.toml")
    assert done.returncode == 2
    assert cause in done.stderr
    assert not (tmp_path / "t.toml").exists()


@pytest.mark.parametrize("op", graphs._GRAPHS)
def test_every_graph_compiles_and_is_timed(op):
    sizes = dict.fromkeys(
        ("b", "m", "n", "k", "nb", "rows", "cols", "inner", "table", "tokens", "heads", "d"), "6"
    )
    sizes |= dict.fromkeys(("hq", "hkv", "sq", "skv", "page"), "16")
    shape = {**sizes, "to": "fp32", "out": "bf16", "dynq": "1", "dims": "3x4", "perm": "1x0"}
    row = Measurement(1, "910B2", op, "int8" if op == "quant_matmul" else "fp16", shape, 1.0)
    (entry,) = compare(Path("m.csv"), [row], None, [], lambda *_: None)
    assert entry.simulated_us > load_target().launch.base_us
    if op == "quant_matmul":
        assert str(entry.module).count("aicore.launch") == 2


@pytest.mark.slow
def test_a_fit_recovers_a_boards_constants(command, target_with, tmp_path):
    board = load_target(target_with(bandwidth__hbm_read_gb_per_s=1000, launch__base_us=2.5))
    rows = [
        Measurement(0, "$x$ [b]", "add", "fp16", {"n": str(4**e), "nb": str(4**e)}, 1)
        for e in range(4, 13)
    ]
    made = compare(Path(), rows, board, [], lambda *_: None)
    lines = [
        f"{c.row.chip},24,add,fp16,{c.row.shape_text},{c.simulated_us},device,cold" for c in made
    ]
    (tmp_path / "m.csv").write_text("\n".join([HEADER, *lines]))
    done = command(
        "sfumato",
        "calibrate",
        "m.csv",
        "--target=910b2",
        "-o",
        "t.toml",
        "--plot",
        "p.svg",
        "--json",
        "r.json",
    )
    assert done.returncode == 0
    assert "$x$ [b]" in done.stdout
    assert (tmp_path / "p.svg").read_text().count("<use") > len(rows)
    assert all(row["error"] < -0.2 for row in json.loads((tmp_path / "r.json").read_text())["rows"])
    fitted = load_target(tmp_path / "t.toml")
    assert fitted.bandwidth.hbm_read_gb_per_s == pytest.approx(1000, rel=0.05)
    assert fitted.launch.base_us == pytest.approx(2.5, rel=0.08)
    assert "calibrate" in fitted.provenance["launch.base_us"].source
    assert fitted.transfer.nd2nz_bytes_per_cycle == board.transfer.nd2nz_bytes_per_cycle


def on_910b1(module):
    return sfumato.compile(sfumato.Model(module, {}), target="910b1")


def test_a_row_with_a_case_runs_the_tutorials_kernel_at_its_size(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(
        f"{HEADER}\n"
        "A2,24,add,fp16,n=65536 nb=65536 case=4,5,device,cold\n"
        "A2,24,matmul,fp16,m=1024 n=256 k=512 case=8,20,device,cold\n"
        "A2,24,add,fp16,n=65536 nb=65536 case=0,5,device,cold\n"
        "A2,24,matmul,fp16,m=100 n=256 k=512 case=8,20,device,cold\n"
    )
    skipped = []
    add, matmul = compare(path, read_measurements(path).rows, None, skipped, lambda *_: None)
    assert on_910b1(add.module).time().gm_bytes == 3 * 65536 * 2
    assert on_910b1(matmul.module).time().macs == 1024 * 256 * 512
    assert [omission.reason for omission in skipped] == [
        "no kernel for case 0 of the add tutorial",
        "no kernel for case 8 of the matmul tutorial at this size",
    ]


@pytest.mark.slow
def test_the_tutorials_steps_gain():
    """All but the add's last step, which docs/validation.md discusses."""
    adds = [tutorial.add_kernel(case, 8192, 8192) for case in range(1, 6)]
    matmuls = [tutorial.matmul_kernel(case, 8192, 8192, 8192) for case in range(2, 9)]
    for modules in (adds, matmuls):
        times = [on_910b1(module).time().time_us for module in modules]
        assert all(before > after for before, after in itertools.pairwise(times)), times
