"""Every chip computes the same values by its own means, and refuses what it cannot do."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import graph_model
from llamas import reference_logits, write_checkpoint
from minilm_inputs import batch_of
from onnx_models import make_model, node, normal, pipeline_with, reference, run
from random_graphs import RandomGraph

import sfumato
from sfumato.passes import FusePass
from sfumato.targets import BUILT_IN, load_target


@pytest.mark.parametrize("target", BUILT_IN)
@pytest.mark.slow
def test_minilm_in_f16(minilm_path, target):
    inputs = batch_of([19, 4])
    result = run(minilm_path, inputs, target=target, dtype="f16")
    (expected,) = onnxruntime.InferenceSession(minilm_path).run(None, inputs)
    assert np.abs(result.outputs["last_hidden_state"] - expected).max() <= 0.02
    assert (result.report.launches, result.report.race_check) == (1, "clean")


@pytest.mark.parametrize("target", BUILT_IN)
@pytest.mark.quick_cases(1)
def test_a_tiny_llama_in_f16(tmp_path, target):
    config, tensors = write_checkpoint(tmp_path)
    prompts = [list(range(7, 100)) * 2, [5]]
    generation = sfumato.generate(
        tmp_path, prompts, 2, keep_logits=True, target=target, dtype="f16"
    )
    for sequence in generation.sequences:
        expected = reference_logits(config, tensors, sequence.prompt_ids + sequence.token_ids[:1])
        np.testing.assert_allclose(sequence.logits, expected[-2:], atol=0.03)
    assert [(step.launches, step.race_check) for step in generation.steps] == [(1, "clean")] * 2


def check_random_graph(seed):
    graph = RandomGraph(seed)
    target, model = graph.pick(("950", "310p")), sfumato.load(graph.model)
    off = [name for name in sfumato.lowering.SWITCHES if graph.rng.random() < 0.15]
    dtype = graph.pick((None, "bf16")) if target == "950" else "f16"
    result = run(
        model, graph.inputs, target=target, dtype=dtype, disable=off, cores=graph.pick((None, 1, 3))
    )
    assert result.report.bound_us <= result.report.time_us
    for name, expected in model.evaluate(graph.inputs).items():
        tolerance = {None: 2e-5, "f16": 1e-2, "bf16": 8e-2}[dtype] * max(np.abs(expected).max(), 1)
        np.testing.assert_allclose(result.outputs[name], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(3000, 3030))
@pytest.mark.quick_cases(4)
def test_random_graphs_on_the_other_chips(seed):
    check_random_graph(seed)


def gelu_layer(rows):
    x, w = {"x": normal(rows, 200, dtype=np.float16)}, normal(200, 300, dtype=np.float16) / 8
    nodes = [node("Abs", "x", "a"), node("MatMul", "a w", "p"), node("Gelu", "p")]
    return make_model(nodes, x, {"w": w}), x


@pytest.mark.parametrize("target", ["950", "310p"])
@pytest.mark.parametrize("rows", [1, 3, 700])
def test_direct_paths_keep_intermediates_on_the_chip(target, rows):
    model, x = gelu_layer(rows)
    pipeline = pipeline_with(FusePass(cost_model=False), target=target, cores=2)
    program = sfumato.compile(model, pipeline=pipeline)
    result, text = program.run(x), str(program.module)
    np.testing.assert_allclose(result.outputs["y"], reference(model, x)["y"], atol=0.02)
    assert (result.report.workspace_bytes, len(result.report.kernels)) == (0, 1)
    assert "ub_to_l1" in text
    assert ("fixpipe" in text) == (target == "950")


def mutate(from_text, program, x, pattern):
    lines = str(program.module).splitlines()
    kept = [line for line in lines if not re.search(pattern, line)]
    assert len(kept) < len(lines)
    module = from_text("\n".join(kept)).module
    with pytest.raises(sfumato.Fault) as caught:
        sfumato.Program(module, program.weights).run(x)
    return str(caught.value)


@pytest.mark.parametrize(
    ("pipe", "memory", "writer"),
    [
        ("v", "ub", "fixpipe_to_ub on pipe fix of cube"),
        ("mte1", "l1", "ub_to_l1 on pipe mte3 of vector"),
    ],
)
def test_a_direct_transfer_without_its_flag_is_a_race(from_text, pipe, memory, writer):
    model, x = gelu_layer(64)
    program = sfumato.compile(model, "950", cores=1, dims={}, disable=["double-buffer"])
    ready = re.search(
        rf"set_cross_flag {'fix' if pipe == 'v' else 'mte3'} mode 2 id (\d+)", str(program.module)
    )[1]
    message = mutate(from_text, program, x, rf"cross_flag .*id {ready}$")
    assert message.startswith(f"race on {memory} bytes")
    assert writer in message


def test_a_310p_polls_global_memory_for_its_barriers(from_text, examples):
    program = sfumato.compile(examples / "parallel_branches.mlir", "310p")
    x = program.random_inputs()
    assert "cross_flag" not in str(program.module)
    assert program.run(x).report.barrier_wait_us > 0
    assert re.match(r"race on gm.*of core \d", mutate(from_text, program, x, "wait_event"), re.S)


ONE_VECTOR = """builtin.module attributes {model.target = "950"} {
aicore.kernel mix @k(%y: !aicore.buffer<gm>) {
  %u = aicore.buffer ub 64 at 0
  aicore.on cube {
    %c = aicore.buffer l0c 1024 at 0
    aicore.mmad_init f16 %c m=1 n=16
    aicore.set_flag m -> fix id 0
    aicore.wait_flag m -> fix id 0
    aicore.fixpipe_to_ub f32 to f32 %u, %c rows=1 columns=16 stride=16 pitch=16 vector=1
    aicore.set_cross_flag fix mode 4 id 19
    aicore.wait_cross_flag fix id 20
  }
  aicore.on vector {
    %own = aicore.sub_block_id
    %one = arith.constant 1 : index
    %is_second = arith.cmpi eq, %own, %one : index
    scf.if %is_second {
      aicore.wait_cross_flag mte3 id 3
      aicore.copy %y, %u bytes=64
      aicore.set_cross_flag mte3 mode 4 id 4
    }
  }
}
func.func @main() -> !model.tensor<f32[16]> {
  %y = model.alloc : f32[16]
  aicore.launch @k(%y) blocks 1
  func.return %y : !model.tensor<f32[16]>
}}"""


def test_mode_4_reaches_one_vector_core(from_text):
    np.testing.assert_array_equal(from_text(ONE_VECTOR).run({}).outputs["y"], np.zeros(16))
    with pytest.raises(sfumato.Fault, match="deadlock"):
        from_text(ONE_VECTOR.replace("id 19", "id 3")).run({})
    with pytest.raises(sfumato.Fault, match="race on ub"):
        from_text(ONE_VECTOR.replace("wait_cross_flag mte3", "wait_cross_flag v")).run({})
    with pytest.raises(sfumato.InputError, match=r"910b2 has no path for aicore.fixpipe_to_ub"):
        from_text(ONE_VECTOR, target="910b2")


def test_a_950_adds_bf16_without_converting():
    model = graph_model(
        {"a": "bf16[5000]", "b": "bf16[5000]"}, "%y = graph.add %a, %b : bf16[5000]"
    )
    old, new = (sfumato.compile(model, target) for target in ("910b2", "950"))
    assert ["vconv" in str(program.module) for program in (old, new)] == [True, False]
    x = new.random_inputs()
    np.testing.assert_array_equal(new.run(x).outputs["y"], x["a"] + x["b"])


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ("bf16", "310p has no bf16; use --dtype f16, or one of the targets 910b1, .*950"),
        (None, "310p cannot multiply f32; use --dtype f16"),
    ],
)
def test_a_310p_refuses_with_what_would_work(examples, dtype, message):
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.compile(examples / "feed_forward.mlir", "310p", dtype)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"features__direct_path": 1},
            "unknown key features.direct_path; is features.direct_paths meant",
        ),
        ({"features__direct_paths": 1}, "features.direct_paths is 1, but must be true or false"),
        ({"cube__f16_macs_per_cycle": 0}, "cube.f16_macs_per_cycle is 0, but must be more than 0"),
        (
            {"features__combined_core": True},
            "features.combined_core needs chip.vector_cores_per_cube = 1",
        ),
    ],
)
def test_an_impossible_target_is_refused_by_key(target_with, changes, message):
    with pytest.raises(sfumato.InputError, match=message):
        load_target(target_with(**changes))


def test_a_whole_file_may_omit_only_what_has_a_default(tmp_path):
    text = (Path(sfumato.__file__).parent / "targets/910b.toml").read_text()
    text = text.replace("[chip]", "[chip]\ncube_cores = 24\nclock_mhz = 1800")
    text = re.sub(r"\[(features|streams)\][^[]*|(f8_|l0c_to_ub|ub_to_l1).*", "", text)
    (tmp_path / "t.toml").write_text(text)
    loaded, built_in = load_target(tmp_path / "t.toml"), load_target("910b2")
    assert (loaded.features, loaded.streams, loaded.cube) == (
        built_in.features,
        built_in.streams,
        built_in.cube,
    )
    (tmp_path / "t.toml").write_text(re.sub("l1_bytes = .*", "", text))
    with pytest.raises(sfumato.InputError, match=r"no value is given for memory.l1_bytes$"):
        load_target(tmp_path / "t.toml")


def test_passes_follow_features_and_not_names(target_with):
    model, x = gelu_layer(40)
    result = run(model, x, target=target_with(features__direct_paths=True, memory__bias_bytes=0))
    np.testing.assert_allclose(result.outputs["y"], reference(model, x)["y"], atol=0.02)
    assert result.report.workspace_bytes == 0 < run(model, x).report.workspace_bytes
