"""`sfumato conformance`: ONNX's own node tests, through the whole compiler."""

import importlib
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import onnx

from ..api.compiler import compile
from ..api.storage import files
from ..dialects.common.elements import Array
from ..errors import Fault, InputError
from ..frontends.load import load
from ..frontends.onnx.importer import CONVERTERS, MIN_OPSET, kind_of
from ..targets import DEFAULT_TARGET, load_target
from .printing.summary import print_rows, print_table, standard_output
from .progress import Status

Verdict = Literal["passed", "refused", "disputed", "wrong"]
DISPUTED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the stored output counts places beyond the padding, and onnxruntime does not"
    ),
    "logsoftmax_small_log_probability_.*_expanded.*": (
        "its own Log of a sum in f32 gives 0, in onnxruntime too"
    ),
}
"""Tests whose stored output we doubt. So is one in f16 if ours is nearer to float64."""
_TYPES = ("float32", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool")
_BF16_RTOL = 2**-6
"""ONNX's own runner (onnx/backend/test/runner) allows a bf16 output this much."""
_NODE = re.compile(r"^.*node '[^']*' \((\w+)\)")
_TYPE = r"\1"
_CODES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in _TYPES}


@dataclass(frozen=True)
class Outcome:
    name: str
    operations: frozenset[str]
    verdict: Verdict
    reason: str = ""


def _operations(case: Any) -> frozenset[str]:
    return frozenset(map(kind_of, case.model.graph.node))


def _has_common_types(graph: onnx.GraphProto) -> bool:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    return {
        *(info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)),
        *(tensor.data_type for tensor in graph.initializer),
        *(a.t.data_type for a in attributes if a.type == a.TENSOR),
        *(a.i for a in attributes if a.name == "to"),
    } <= _CODES


def cases_of(operations: Collection[str]) -> list[Any]:
    """Those that use only these operations, and only the common types."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        loader = importlib.import_module("onnx.backend.test.loader")
        cases: list[Any] = loader.load_model_tests(kind="node")
    chosen = (case for case in cases if _operations(case) <= set(operations))
    return sorted((c for c in chosen if _has_common_types(c.model.graph)), key=lambda c: c.name)


def _arrays(infos: Iterable[onnx.ValueInfoProto], values: Iterable[Any]) -> dict[str, Array]:
    return {
        info.name: onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.array(x)
        for info, x in zip(infos, values, strict=True)
    }


def _difference(found: Array, expected: Array, case: Any) -> str:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    rtol = max(case.rtol, _BF16_RTOL) if expected.dtype.name == "bfloat16" else case.rtol
    agrees = np.isclose(found, expected, rtol, case.atol, equal_nan=True)
    return "" if agrees.all() else f"has {found[~agrees][0]} for {expected[~agrees][0]}"


def _is_nearer(found: Array, expected: Array, exact: Array, case: Any) -> bool:
    if not (found.dtype == expected.dtype == np.float16 and found.shape == expected.shape):
        return False
    ours, theirs = (np.abs(x - exact).max() for x in (found, expected))
    return ours < theirs and np.allclose(found, expected, 4 * case.rtol, case.atol)


def outcome_of(case: Any, target: str = DEFAULT_TARGET) -> Outcome:
    graph = case.model.graph
    subject = (case.name, _operations(case))
    try:
        program = compile(case.model, target)
        for inputs, outputs in case.data_sets:
            found = program.run(given := _arrays(graph.input, inputs)).outputs
            for name, expected in _arrays(graph.output, outputs).items():
                if difference := _difference(found[name], expected, case):
                    if _is_nearer(
                        found[name], expected, load(case.model).evaluate(given)[name], case
                    ):
                        return Outcome(
                            *subject, "disputed", "ours is nearer to float64 than the stored f16"
                        )
                    if doubts := [x for key, x in DISPUTED.items() if re.search(key, case.name)]:
                        return Outcome(*subject, "disputed", doubts[0])
                    return Outcome(*subject, "wrong", f"'{name}' {difference}")
    except (InputError, Fault) as error:
        verdict = "refused" if isinstance(error, InputError) else "wrong"
        return Outcome(*subject, verdict, str(error).splitlines()[0])
    return Outcome(*subject, "passed")


def _counts(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict))


def table_text(outcomes: Sequence[Outcome], operations: Iterable[str], target: str) -> str:
    lines = [
        "# ONNX operations",
        "",
        f"`sfumato conformance -o` generates this page, from the node tests of onnx "
        f"{onnx.__version__} on `{target}`, at the tolerances of its own runner. It takes those in "
        f"{', '.join(_TYPES)}: {_counts(outcomes)}. A test counts for each operation in it. All "
        f"operations are supported from opset {MIN_OPSET} on.",
        "",
        "| operation | tests | passed |",
        "|---|--:|--:|",
    ]
    for operation in sorted(operations):
        own = [outcome.verdict for outcome in outcomes if operation in outcome.operations]
        lines.append(f"| {operation} | {len(own)} | {own.count('passed')} |")
    reasons = Counter(
        f"{x.verdict}: {_NODE.sub(_TYPE, x.reason)}" for x in outcomes if x.verdict != "passed"
    )
    if reasons:
        lines += ["", "| tests that do not pass | why |", "|--:|---|"]
    lines += [f"| {count} | {reason} |" for reason, count in sorted(reasons.items())]
    return "\n".join(lines) + "\n"


def conformance(
    named: Iterable[str], sample: int | None, output: Path | None, target: str | None
) -> None:
    """A wrong value is a fault of ours, and a refusal is not."""
    known = {name.lower(): name for name in CONVERTERS}
    wanted = [name.strip() for entry in named for name in entry.split(",") if name.strip()]
    if unknown := [name for name in wanted if name.lower() not in known]:
        raise InputError(f"'{unknown[0]}' is not among the supported operations")
    if sample is not None and sample < 1:
        raise InputError(f"--sample must be 1 or more, not {sample}")
    files.check_outputs(output)
    operations = {known[name.lower()] for name in wanted} or set(CONVERTERS)
    chip = load_target(target or DEFAULT_TARGET).name
    outcomes: list[Outcome] = []
    with Status() as status:
        status.say("building the tests")
        cases = cases_of(operations)
        count = min(sample or len(cases), len(cases))
        for number in range(count):
            status.counting("test")(number, count)
            outcomes.append(outcome_of(cases[number * len(cases) // count], chip))
    if output is not None:
        files.write_text(output, table_text(outcomes, operations, chip))
    console = standard_output()
    if others := [(x.name, x.verdict, x.reason) for x in outcomes if x.verdict != "passed"]:
        print_table(dict.fromkeys(("test", "verdict", "why"), False), others, console)
    print_rows({f"{len(outcomes)} tests": _counts(outcomes)}, console)
    if wrong := sum(outcome.verdict == "wrong" for outcome in outcomes):
        raise Fault(f"{wrong} of {len(outcomes)} tests gave wrong values")
