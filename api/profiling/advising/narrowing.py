"""Suggests narrower types. They change the values, so they come after all other advice."""

from collections.abc import Iterator

from ....dialects import graph, model
from ....dialects.common.elements import Element
from ....dialects.model import interface
from .edits import Edit
from .subject import Kernel, Subject
from .suggestion import Suggestion

_NARROWEST = 4
"""No edit here cuts the bytes, or the cube's time, by more than this factor."""


def narrower_types(subject: Subject, kernel: Kernel) -> Iterator[Suggestion]:
    module = subject.stages.graph
    bound = kernel.diagnosis.finding.bound
    if module is None or bound not in ("hbm", "cube"):
        return
    report = subject.report
    gain_us = report.time_us - report.bound_us / _NARROWEST
    function = interface.entry_function(module)
    fusions = [op for op in module.walk() if isinstance(op, graph.FusionOp)]
    nodes = kernel.typical.row.nodes
    own = [op for op in fusions if [name.data for name in op.nodes] == nodes]
    weights = [
        value.owner
        for fusion in own
        for value in fusion.operands
        if isinstance(value.owner, model.WeightOp) and len(value.owner.result.type.shape) > 1
    ]
    is_quantised = any(isinstance(op, model.WeightOp) and op.quantization for op in module.walk())
    ports = [*interface.inputs(function), *interface.outputs(function)]
    floats = {port.type.element for port in ports if port.type.element.is_float}
    floats |= {weight.result.type.element for weight in weights}

    def suggestion(remedy: str, **keywords: str) -> Suggestion:
        remedy = f"{remedy} That changes the values, and --error says by how much."
        return Suggestion("wide-type", kernel, "", remedy, Edit(keywords), 0.0, gain_us)

    if floats == {Element.F32} and "dtype" not in subject.options:
        yield suggestion("Use 16-bit floats, with --dtype f16.", dtype="f16")
    elif (
        weights
        and kernel.typical.row.macs
        and not is_quantised
        and "pipeline" not in subject.options
    ):
        scheme = "w8a16" if bound == "hbm" else "w8a8"
        yield suggestion(f"Quantise the weights, with --quantize {scheme}.", quantize=scheme)
