"""Prints the tables of docs/vendor-kernels.md: why the vendor's kernels take longer than ours.

python benchmarks/vendor_gap.py [MEASURED.csv]

The microbenchmarks and decode attention need no file. The other tables need a table of
measurements, as `sfumato calibrate` takes, and leave out the shapes that it lacks.
"""

import csv
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

from xdsl.passes import ModulePass

import sfumato
from sfumato.dialects import graph
from sfumato.dialects.common.emitter import ceil_div
from sfumato.dialects.model import interface
from sfumato.frontends.loaded import Model
from sfumato.frontends.mlir import parse
from sfumato.lowering import default_pipeline
from sfumato.passes import ChooseCoresPass
from sfumato.runtime.executable import Executable
from sfumato.targets import load_target
from sfumato.tools.calibration.chips import target_for
from sfumato.tools.calibration.comparison import simulate
from sfumato.tools.calibration.graphs import model_of
from sfumato.tools.calibration.measurements import Measurement, read_measurements
from sfumato.tools.calibration.published import Case

KERNELS = Path(__file__).with_name("vendor_like")
CHIP = load_target("910b2")

# Keys, and the published time of the task and of MTE2 in us. From yangzhipeng1108/uni3sim.
DECODE = [(512, 25.8, 6.4), (1024, 27.4, 10.5), (2048, 32.4, 16.5), (4096, 39.6, 26.1)]
SHAPES = [
    ("910B-sweep", "paged_attention", "b=128 hq=32 hkv=8 sq=1 skv=256 d=128 page=128"),
    ("910B-sweep", "paged_attention", "b=4 hq=64 hkv=8 sq=1 skv=8192 d=128 page=128"),
    ("910B-sweep", "paged_attention", "b=32 hq=32 hkv=8 sq=1 skv=8192 d=128 page=128"),
    ("910B2", "attention", "b=2 hq=32 hkv=8 sq=128 skv=128 d=128 causal=1"),
    ("910B2", "attention", "b=4 hq=32 hkv=8 sq=1024 skv=1024 d=128 causal=1"),
    ("910B2", "softmax", "rows=1024 cols=1024 inner=1"),
    ("910B2", "softmax", "rows=8192 cols=8192 inner=1"),
    ("910B2", "softmax", "rows=1000003 cols=2 inner=1"),
    ("910B2", "softmax", "rows=127 cols=257 inner=1023"),
    ("910B2", "rms_norm", "rows=4096 cols=768"),
    ("910B2", "rms_norm", "rows=1022 cols=8192"),
    ("910B2", "rms_norm", "rows=1000003 cols=2"),
    ("20c-1650MHz", "rms_norm", "rows=4096 cols=1024"),
    ("20c-1650MHz", "rms_norm", "rows=32768 cols=128"),
]


def filled_in(file, **names):
    text = Template((KERNELS / file).read_text()).substitute(names)
    return Model(parse(text, file), {})


@dataclass(frozen=True)
class Probe:
    """A microbenchmark: `body` is one trip of the loop in probe.mlir."""

    label: str
    published_ns: str
    body: str
    cores: int = 1
    unit: str = "vector"
    setup: str = "%start = arith.muli %core, %core_bytes : index"

    def trip_ns(self):
        """The difference of two runs, which leaves out the launch."""
        return (self.time_us(24) - self.time_us(8)) / 16 * 1000

    def time_us(self, trips, cache="cold"):
        model = filled_in(
            "probe.mlir",
            unit=self.unit,
            memory="ub" if self.unit == "vector" else "l1",
            cores=self.cores,
            core_bytes=24 * 2**19,
            length=trips * 2**19,
            setup=self.setup,
            body=self.body,
        )
        return Executable(sfumato.compile(model).module, CHIP, {}).time({}, cache).time_us


K_TILE = """
    aicore.nd2nz f16 %a, %x[%at] rows=256 columns=128 stride=1024 pitch=256
    aicore.pipe_barrier all"""
EIGHT_HEADS_OF_A_SEQUENCE = """
    %c8 = arith.constant 8 : index
    %head_bytes = arith.constant 256 : index
    %sequence = arith.divsi %core, %c8 : index
    %head = arith.remsi %core, %c8 : index
    %sequence_start = arith.muli %sequence, %core_bytes : index
    %head_start = arith.muli %head, %head_bytes : index
    %start = arith.addi %sequence_start, %head_start : index"""
SMALL_LOAD = """
    aicore.copy %a, %x[%at] bytes=4096
    aicore.set_flag mte2 -> v id 0
    aicore.wait_flag mte2 -> v id 0
    aicore.set_flag v -> mte2 id 0
    aicore.wait_flag v -> mte2 id 0"""
SQRT_FILL_DIVIDE = """
    aicore.vsqrt f32 %a, %a count=64
    aicore.vdup f32 %b scalar=1.0 count=64
    aicore.pipe_barrier v
    aicore.vdiv f32 %a, %b, %a count=64
    aicore.pipe_barrier v"""
SCALAR_CHAIN = """
    aicore.set_flag v -> s id 0
    aicore.wait_flag v -> s id 0
    %total = aicore.scalar_load f32 %b[0]
    %mean = aicore.scalar_float mul %total, %one
    %padded = aicore.scalar_float add %mean, %one
    %root = aicore.scalar_float sqrt %padded
    %factor = aicore.scalar_float div %one, %root
    aicore.set_flag s -> v id 0
    aicore.wait_flag s -> v id 0
    aicore.vmuls f32 %a, %a bits=%factor count=64"""


def reduce_sum(count):
    """Adds all repeats onto the first, and then adds up its lanes."""
    fold = f"""
        aicore.vadd f32 %a, %a[256], %a repeats={count // 64 - 1} dst_repeat=0 b_repeat=0
        aicore.pipe_barrier v"""
    lanes = """
        aicore.vcadd f32 %b, %a lanes=64
        aicore.pipe_barrier v"""
    return fold + lanes if count > 64 else lanes


def probes():
    for cores, ns in ((8, "1244"), (16, "1557"), (24, "2303")):
        apart = Probe(f"K tile, {cores} cores, no line shared", ns, K_TILE, cores, "cube")
        yield apart
        label = f"K tile, {cores} cores, neighbouring heads"
        yield replace(apart, label=label, setup=EIGHT_HEADS_OF_A_SEQUENCE)
    for cores, ns in ((1, "440"), (32, "430"), (43, "780"), (47, "890")):
        yield Probe(f"4 KiB load, {cores} cores", ns, SMALL_LOAD, cores)
    for count, ns in ((64, "43"), (4096, "148"), (16384, "468")):
        yield Probe(f"ReduceSum of {count}", ns, reduce_sum(count))
    yield Probe("sqrt, fill, divide", "46-59", SQRT_FILL_DIVIDE)
    yield Probe("RMSNorm's scalar chain", "50", SCALAR_CHAIN)


def print_microbenchmarks():
    print(f"{'ns':44} {'published':>9} {'simulated':>9}")
    for probe in probes():
        print(f"{probe.label:44} {probe.published_ns:>9} {probe.trip_ns():9.0f}", flush=True)
    instructions = 11 * 1024 // CHIP.icache.instruction_code_bytes
    body = "aicore.vdup f32 %b scalar=1.0 count=64\n" * instructions
    code = Probe("11 KiB of cold code, 48 cores", "10000", body, cores=48)
    cold_ns = (code.time_us(1) - code.time_us(1, "warm")) * 1000
    print(f"{code.label:44} {code.published_ns:>9} {cold_ns:9.0f}")


def lowered(model, target, disable=(), change_schedule=None):
    """As `sfumato calibrate` compiles a kernel: on all cores, and with nothing prefetched."""
    steps = default_pipeline(target.name, ["weight-prefetch", *disable])
    steps.remove(ChooseCoresPass())
    if change_schedule is not None:
        steps.insert([step.name for step in steps].index("record-reference"), change_schedule)
    return sfumato.compile(model, target.name, pipeline=steps).module


@dataclass(frozen=True)
class PlainAttention(ModulePass):
    """Gives attention blocks of at most 512 keys, which cores do not share, and keeps L2 in use."""

    name = "plain-attention"

    def apply(self, ctx, op):
        for fusion in op.walk():
            if isinstance(fusion, graph.FusionOp) and fusion.schedules[0].kind == "attention":
                (schedule,) = fusion.schedules
                queries, keys = schedule.tile
                tile = (queries, min(keys, 512))
                fusion.set_schedules([replace(schedule, tile=tile, splits=1, l2="keep")])


def plain_attention(row, target, disable=()):
    return lowered(model_of(row), target, disable, PlainAttention())


def vector_cores(target):
    return target.chip.cube_cores * target.chip.vector_cores_per_cube


def plain_softmax(row, target):
    rows, columns, inner = (int(row.shape[key]) for key in ("rows", "cols", "inner"))
    if inner == 1:
        shape = (1, rows, columns)
        height = max(8192 // (ceil_div(columns, 16) * 16), 1)
        tile = f"{height}, {columns}"
        reduced = f"{height}, 1"
    else:
        shape = (rows, columns, inner)
        tile = f"{columns}, 64"
        reduced = "1, 64"
    model = filled_in(
        "softmax.mlir",
        type=row.dtype.replace("fp", "f"),
        planes=shape[0],
        rows=shape[1],
        columns=shape[2],
        plane_size=shape[1] * shape[2],
        tile=tile,
        reduced=reduced,
        cores=vector_cores(target),
    )
    return lowered(model, target, ["double-buffer"])


def plain_rms_norm(row, target):
    """For rows of a 16-bit type."""
    rows = int(row.shape["rows"])
    columns = int(row.shape["cols"])
    pitch = ceil_div(columns, 16) * 16
    own_rows = ceil_div(rows, vector_cores(target))
    dims = {
        "rows": rows,
        "columns": columns,
        "pitch": pitch,
        "batch": 8192 // pitch,
        "own_rows": own_rows,
        "cores": ceil_div(rows, own_rows),
    }
    module = sfumato.compile(KERNELS / "rms_norm.mlir", target.name).module
    interface.set_default_dimensions(module, dims)
    return module


VENDOR_LIKE = {
    "attention": plain_attention,
    "paged_attention": plain_attention,
    "softmax": plain_softmax,
    "rms_norm": plain_rms_norm,
}


def busy_us(module, target, cache):
    """Each pipe's mean busy time, by msprof's name for it."""
    case = Case("", "", "", "", {}, target.name, cache, 0.0)
    return case.time(module, target).busy_us


def print_heading(title):
    names = ("measured", "ours", "v.-like", "gain", "rest", "other L2")
    print(f"\n{title:72}", *(f"{name:>8}" for name in names))


def print_split(row):
    """Prints one row of a table, and returns the vendor-like kernel."""
    target = target_for(row)
    vendor_like = VENDOR_LIKE[row.op](row, target)
    ours_us = simulate(row, lowered(model_of(row), target), target)
    like_us = simulate(row, vendor_like, target)
    other_cache = "cold" if row.cache == "warm" else "warm"
    other_us = simulate(replace(row, cache=other_cache), vendor_like, target)
    gain_us = like_us - ours_us
    rest_us = row.duration_us - like_us
    times = (row.duration_us, ours_us, like_us, gain_us, rest_us, other_us)
    label = f"{row.op} {row.dtype} {row.shape_text}"
    print(f"{label:72}", *(f"{us:8.1f}" for us in times), flush=True)
    if "attention" in row.op:
        serial = plain_attention(row, target, ["double-buffer"])
        print(f"    vendor-like with single buffers: {simulate(row, serial, target):.1f}")
    return vendor_like


def print_busy(module, target, published):
    cold = busy_us(module, target, "cold")
    warm = busy_us(module, target, "warm")
    for pipe, text in published.items():
        print(f"    {pipe}: {text}, vendor-like {cold[pipe]:.1f} cold and {warm[pipe]:.1f} warm")


def print_decode():
    print_heading("us, decode at batch 2")
    for keys, total_us, mte2_us in DECODE:
        sizes = {"b": 2, "hq": 32, "hkv": 8, "sq": 1, "skv": keys, "d": 128, "page": 128}
        shape = {name: str(size) for name, size in sizes.items()}
        # The published times grow too slowly with the keys for all of them to come from HBM.
        row = Measurement(0, "910B2", "paged_attention", "bf16", shape, total_us, cache="warm")
        published = {"aic_mte2": f"{mte2_us} us", "aic_scalar": "13.2 us and more"}
        print_busy(print_split(row), CHIP, published)


def published_shares(path, row):
    """The pipes' shares of the core time, which `read_measurements` does not keep."""
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        record = next(record for record in reader if reader.line_num == row.line)
    cells = {f"aiv_{pipe}": record.get(f"{pipe}_ratio") for pipe in ("vec", "mte2", "mte3")}
    return {pipe: float(cell) for pipe, cell in cells.items() if cell}


def print_measured(path):
    rows = {(row.chip, row.op, row.shape_text): row for row in read_measurements(path).rows}
    print_heading(f"us, {path.name}")
    for row in (rows[key] for key in SHAPES if key in rows):
        vendor_like = print_split(row)
        if row.op == "softmax":
            unknown = dict.fromkeys(("aiv_vec", "aiv_mte2", "aiv_mte3"), "not published")
            print_busy(vendor_like, target_for(row), unknown)
        elif shares := published_shares(path, row):
            # The shares are of the core time, which is a little less than the task's.
            limits = {pipe: f"at most {x * row.duration_us:.1f} us" for pipe, x in shares.items()}
            print_busy(vendor_like, target_for(row), limits)


if __name__ == "__main__":
    print_microbenchmarks()
    print_decode()
    if len(sys.argv) > 1:
        print_measured(Path(sys.argv[1]))
