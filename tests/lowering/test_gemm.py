"""The whole GEMM: values at the edges of every tile, and the simulated speed of generated code."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx_models import make_model, node, normal, pipeline_with

import sfumato
from sfumato.dialects import aicore
from sfumato.lowering import GraphToTilePass
from sfumato.passes import PlanMatmulsPass

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "i8": np.int8}
ROUNDING = {"f16": 1e-3, "bf16": 8e-3, "f32": 1e-5, "i8": 0}
EPILOGUES = {
    "none": ([node("Identity", "p")], lambda p, bias, c: p),
    "bias, relu": (
        [node("Add", "p bias", "s"), node("Relu", "s")],
        lambda p, bias, c: np.maximum(p + bias, 0),
    ),
    "alpha": ([node("Mul", "p three")], lambda p, bias, c: 3 * p),
    "alpha, beta": (
        [node("Mul", "p three", "s"), node("Mul", "c three", "t"), node("Sub", "s t")],
        lambda p, bias, c: 3 * p - 3 * c,
    ),
}


def values(dtype, *shape, seed=0):
    if dtype in (np.int8, np.int32):
        return np.random.default_rng(seed).choice([-128, -1, 0, 3, 127], shape).astype(dtype)
    return normal(*shape, seed=seed).astype(dtype)


def gemm(dtype, ta, tb, epilogue, m="m", n="n", k="k", weight=None):
    result = np.int32 if dtype is np.int8 else dtype
    nodes = [
        node("Transpose" if flip else "Identity", name, name * 2)
        for name, flip in (("a", ta), ("b", tb))
    ]
    nodes += [
        node("MatMulInteger" if dtype is np.int8 else "MatMul", "aa bb", "p"),
        *EPILOGUES[epilogue][0],
    ]
    inputs = {"a": (dtype, [k, m] if ta else [m, k]), "bias": (result, [n]), "c": (result, [m, n])}
    constants = {"three": np.array(3, result)}
    if weight is None:
        inputs["b"] = (dtype, [n, k] if tb else [k, n])
    else:
        constants["b"] = weight.T if tb else weight
    return make_model(nodes, inputs, constants)


def check(program, name, ta, tb, epilogue, m, n, k, is_weight=False):
    dtype = TYPES[name]
    result = np.int32 if name == "i8" else dtype
    a, b, bias, c = (
        values(dtype, m, k),
        values(dtype, k, n, seed=1),
        values(result, n),
        values(result, m, n, seed=2),
    )
    inputs = {"a": a.T if ta else a, "bias": bias, "c": c} | (
        {} if is_weight else {"b": b.T if tb else b}
    )
    wide = [array.astype(np.float64) for array in (a, b, bias, c)]
    expected = EPILOGUES[epilogue][1](wide[0] @ wide[1], *wide[2:])
    run = program.run(inputs)
    tolerance = ROUNDING[name] * max(np.abs(expected).max(), 1)
    np.testing.assert_allclose(
        run.outputs["y"].astype(np.float64), expected, rtol=0, atol=tolerance
    )
    return run.report


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(("ta", "tb"), list(itertools.product((0, 1), repeat=2)))
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.quick_cases(6)
def test_one_below_at_and_one_above_each_tile_size(name, ta, tb, epilogue):
    tile = (128, 256, 128) if name == "f32" else (128, 256, 256)
    pipeline = pipeline_with(GraphToTilePass(matmul_tile=tile), cores=2)
    program = sfumato.compile(gemm(TYPES[name], ta, tb, epilogue), pipeline=pipeline)
    # The block tile, then a fractal with the step of k in L0. Each size meets each offset.
    for base in (tile, (16, 16, tile[2] // 4)):
        for offsets in ((-1, 0, 1), (0, 1, -1), (1, -1, 0)):
            check(program, name, ta, tb, epilogue, *np.add(base, offsets).tolist())


@pytest.mark.parametrize("tb", [0, 1])
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(("n", "k"), [(31, 33), (256, 256), (257, 513), (2305, 255)])
@pytest.mark.quick_cases(4)
def test_packed_weights_at_any_number_of_rows(name, tb, n, k):
    model = gemm(
        TYPES[name], 0, tb, "bias, relu", n=n, k=k, weight=values(TYPES[name], k, n, seed=1)
    )
    program = sfumato.compile(model)
    assert " packed " in str(program.module)
    for m in (1, 130):
        check(program, name, 0, tb, "bias, relu", m, n, k, is_weight=True)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_bias_and_relu_need_no_vector_core(dtype):
    x, w, bias = normal(40, 70), normal(70, 90) / 8, normal(90)
    nodes = [node("Gemm", "x w bias", "p"), node("Relu", "p")]
    model = make_model(nodes, {"x": x}, {"w": w, "bias": bias})
    result = sfumato.compile(model, dtype=dtype).run({"x": x})
    np.testing.assert_allclose(
        result.outputs["y"], np.maximum(x @ w + bias, 0), atol=8 * ROUNDING[dtype]
    )
    assert [kernel.unit for kernel in result.report.kernels] == ["cube"]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(("ta", "tb"), [(0, 0), (1, 1)])
def test_split_k(name, ta, tb):
    program = sfumato.compile(
        gemm(TYPES[name], ta, tb, "bias, relu", k=1030), pipeline=pipeline_with(PlanMatmulsPass(5))
    )
    report = check(program, name, ta, tb, "bias, relu", 17, 33, 1030)
    assert [kernel.unit for kernel in report.kernels] == ["cube", "vector"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("m", "n", "k", "tb", "units"),
    [
        (8, 64, 32768, 0, ["cube", "vector"]),
        (3001, 3073, 3075, 1, ["vector", "vector", "cube"]),
        (16, 9000, 300, 0, ["cube"]),
    ],
    ids=["split k", "padded copies", "wide tiles"],
)
def test_the_form_that_the_cost_model_picks_is_right_and_no_slower(m, n, k, tb, units):
    model = gemm(np.float16, 0, tb, "none", m, n, k)
    report = check(sfumato.compile(model), "f16", 0, tb, "none", m, n, k)
    assert [kernel.unit for kernel in report.kernels] == units
    assert (
        report.time_us
        <= sfumato.compile(model, pipeline=pipeline_with(PlanMatmulsPass(1))).time().time_us
    )


@pytest.mark.slow
def test_one_row_goes_to_the_vector_cores_only_where_they_stream_faster(target_with):
    model = gemm(np.float16, 0, 0, "none", 1, 14000, 1000)
    target = target_with(transfer__cube_requests_in_flight=16)
    report = check(sfumato.compile(model, target), "f16", 0, 0, "none", 1, 14000, 1000)
    assert [kernel.unit for kernel in report.kernels] == ["vector"]
    on_the_cube = sfumato.compile(model, target, pipeline=pipeline_with(PlanMatmulsPass(1)))
    assert report.time_us < on_the_cube.time().time_us

    # Here four vector cores would share each line of the matrix.
    narrow = sfumato.compile(gemm(np.float16, 0, 0, "none", 1, 2048, 8192)).time()
    assert narrow.kernels[0].unit == "cube"


def timed(m, n, k, cache, tb=0, after=None, **options):
    inputs = {
        "a": (np.float16, [m, k]),
        "b": (np.float16, [n, k] if tb else [k, n]),
        "bias": (np.float16, [n]),
    }
    nodes = (
        [node("Gemm", "a b bias", "p", transB=tb), node(after, "p")]
        if after
        else [node("Gemm", "a b", transB=tb)]
    )
    return sfumato.compile(make_model(nodes, inputs), **options).time(cache=cache)


def test_a_large_matmul_keeps_the_cubes_busy():
    report = timed(4096, 4096, 4096, "warm")
    assert report.cube_utilization >= 0.90
    assert timed(4096, 4096, 4096, "warm", cores=1).time_us >= 21 * report.time_us
    assert timed(4096, 4096, 4096, "warm", after="Gelu").time_us <= 1.04 * report.time_us
    assert timed(4001, 4097, 4099, "warm").cube_utilization >= 0.70


@pytest.mark.parametrize("tb", [0, 1])
def test_a_single_row_streams_its_matrix(tb):
    """The bound opens each DRAM page once, which a core's columns of a row cannot."""
    report = timed(1, 14336, 4096, "cold", tb)
    assert report.bound_us <= report.time_us <= 1.16 * report.bound_us


def test_the_tile_order_reads_an_operand_larger_than_l2_about_once(target_with):
    """B has 32 MiB and L2 16. Walking whole rows of tiles would fetch B for each of 16 rows."""
    report = timed(2048, 16384, 1024, "cold", target=target_with(memory__l2_bytes=2**24))
    a, b, c = 2**22, 2**25, 2**26
    assert report.hbm_bytes < 8 * a + 1.5 * b + c


@pytest.mark.parametrize(
    "kind",
    [op for op in aicore.AICore.operations if issubclass(op, aicore.Instruction)],
    ids=lambda op: op.name,
)
def test_the_verifier_checks_the_range_of_every_field(kind):
    memories = [role.memories[0] for role in kind.ROLES]
    memories = [aicore.Memory.UB, aicore.Memory.GM] if kind is aicore.CopyOp else memories
    addresses = [(aicore.BufferOp(memory, 512).result, 0) for memory in memories]
    required = {field.name: 0 for field in kind.FIELDS if field.default is None}
    for field, value in ((f, v) for f in kind.FIELDS for v in (f.low - 1, f.high + 1)):
        with pytest.raises(
            Exception, match=f"{field.name} of {kind.name} is {value}, but the field holds"
        ):
            kind(kind.TYPES[0], addresses, **{**required, field.name: value}).verify_()
