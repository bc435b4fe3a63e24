"""The round trip of instructions that no graph model leads to."""

import numpy as np
import pytest

import sfumato
from sfumato.dialects import aicore

from .record import lines_of

X = np.random.default_rng(0).normal(0, 40, 1024).astype(np.float32)
DRAIN = "aicore.pipe_barrier all\n"


def program_of(from_text, steps, stores="aicore.copy %y, %a bytes=4096"):
    """Runs the steps in turn on %a, which holds x. %p and %q are the bits of two of its floats."""
    body = "".join(f"{step}\n{DRAIN}" for step in steps)
    return from_text(
        f"""aicore.kernel vector @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {{
%a = aicore.buffer ub 4096 at 0
%c0 = arith.constant 0 : index
%p = aicore.scalar_load f32 %x[0]
%q = aicore.scalar_load f32 %x[4]
aicore.copy %a, %x bytes=4096
{DRAIN}{body}{stores}
}}
func.func @main(%x: !model.tensor<i32[1024]>) -> !model.tensor<i32[1024]> {{
  %y = model.alloc : i32[1024]
  aicore.launch @k(%x, %y) blocks 1
  func.return %y : !model.tensor<i32[1024]>
}}"""
    )


def check(trip_of, program):
    assert trip_of(program).check(inputs={"x": X.view(np.int32)}) == pytest.approx(1, abs=0.02)


def test_bit_operations_and_atomic_stores(trip_of, from_text):
    steps = [
        "aicore.vshr i32 %a[512], %a scalar=7 count=128",
        "aicore.vshl i32 %a[1024], %a scalar=9 repeats=2",
        "aicore.vnot f16 %a[1536], %a count=200",
        "aicore.vor f16 %a[2048], %a[512], %a[1024] count=256",
        "aicore.vand f16 %a[2560], %a, %a[1024] repeats=2 lanes=100",
    ]
    atomics = [f"aicore.copy f32 %y[{40 * n}], %a bytes=36 atomic={n}\n{DRAIN}" for n in (1, 2, 3)]
    stores = f"aicore.copy %y, %a bytes=4096\n{DRAIN}{''.join(atomics)}"
    check(trip_of, program_of(from_text, steps, stores))


def test_scalar_floats_and_scalars_in_ub(trip_of, from_text):
    steps = []
    for number, function in enumerate(aicore.FloatFunction):
        operands = "%p, %q" if function.operand_count == 2 else "%p"
        value = f"%{function}_"
        steps.append(f"{value} = aicore.scalar_float {function} {operands}")
        if function.is_comparison:
            steps.append(f"{value}n = arith.select {value}, %p, %c0 : index")
            value += "n"
        steps.append(f"aicore.scalar_store i32 %a[{4 * number}] value={value}")
    steps += [
        "%again = aicore.scalar_load f32 %a[4]",
        "aicore.vmuls f32 %a[512], %a[512] count=64 bits=%again",
        "aicore.vdup f16 %a[1024] count=20 bits=%to_f16_",
        "aicore.scalar_store f16 %a[2050] value=%to_f16_",
        "aicore.scalar_store i8 %a[2055] value=-3",
    ]
    check(trip_of, program_of(from_text, steps))


def test_loads_through_the_data_cache(trip_of, from_text):
    sizes = {"i8": 1, "f16": 2, "f32": 4, "i64": 8}
    steps = ["%limit = arith.constant 1000003 : index"]
    for number, type in enumerate(sizes):
        steps.append(f"%{type}_ = aicore.scalar_load {type} %x[{8 * number}] cached")
        steps.append(f"%rest{number} = arith.remsi %{type}_, %limit : index")
        steps.append(f"aicore.scalar_store i32 %a[{64 + 4 * number}] value=%rest{number}")
    trip = trip_of(program_of(from_text, steps))
    assert trip.check(inputs={"x": X.view(np.int32)}) == pytest.approx(1, abs=0.02)
    loads = [(name, words[1]) for name, words in lines_of(trip.work) if name.startswith("Load")]
    assert loads == [("LoadScalar", 4)] * 2 + [("LoadCached", size) for size in sizes.values()]


def test_comparisons_roundings_picks_and_padding(trip_of, from_text):
    comparisons = ("eq", "ne", "lt", "le", "gt", "ge")
    steps = [
        *(
            f"aicore.vcmps_{name} f32 %a[{512 + 32 * i}], %a repeats=2 bits=%p"
            for i, name in enumerate(comparisons)
        ),
        "aicore.vcmp_ne f32 %a[768], %a, %a[256]",
        *(f"aicore.vround f32 %a[{1024 + 128 * n}], %a count=32 rounding={n}" for n in range(5)),
        "aicore.vconv f32 to i32 %a[1792], %a count=32 rounding=2",
        "aicore.vcmax f32 %a[2048], %a repeats=2 with_index=1",
        "aicore.vpick_even f32 %a[2304], %a count=20",
        "aicore.vpick_odd f16 %a[2560], %a count=20",
        "aicore.vpack f32 %a[2816], %a rows=5 columns=3 src_stride=64",
        "aicore.copy f32 %a[3072], %x rows=2 bytes=20 dst_stride=64 src_stride=20 pad=%q",
        "aicore.copy bf16 %a[3584], %x bytes=6 pad=-128",
    ]
    check(trip_of, program_of(from_text, steps))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vector_add", "layer_norm", "causal_mask", "matmul_silu"])
def test_the_vendors_code_for_a_triton_kernel(trip_of, name):
    pytest.importorskip("ascendnpuir")
    cases = pytest.importorskip("triton_kernels.cases")
    case = next(case for case in cases.CASES if case.name == name)
    launch = sfumato.simulate(case.kernel, compiler="vendor")[case.grid]
    run = launch._prepare((), {**case.arguments(), **case.constexprs})
    ratio = trip_of(run.program).check(run.dims, run.arguments.memories)
    assert ratio == pytest.approx(1, abs=0.02)
