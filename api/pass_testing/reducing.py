"""Cuts a failing graph down to a few operations that still fail in the same way."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ... import passes
from ...dialects import graph
from ...dialects.common.verification import verify
from ...dialects.model import binding, interface, tensor_type
from ...dialects.model.interface import Port
from ...errors import Fault, InputError
from ...frontends.loaded import Model
from ...frontends.mlir import model_of_module, new_context
from ..compiler import compile
from ..compiling.options import level_of
from .case import Case

MAX_TRIES = 60


def operations_of(case: Case) -> list[Operation]:
    return [op for op in interface.entry_function(case.model.module).body.ops if op.results]


def can_be_reduced(case: Case) -> bool:
    module = case.model.module
    return level_of(module) == "graph" and len(interface.functions(module)) == 1


def reduced(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Delta debugging: keep one run of operations, or drop one, with ever shorter runs."""
    tries = 0

    def accepts(make: Callable[[], Case]) -> bool:
        nonlocal case, tries
        tries += 1
        with suppress(InputError, Fault):  # Then the smaller graph is no valid model.
            candidate = make()
            if tries <= MAX_TRIES and still_fails(candidate):
                case = candidate
                return True
        return False

    accepts(lambda: _with_fixed_sizes(case))
    length = len(operations_of(case)) // 2
    while length and tries < MAX_TRIES:
        ops = operations_of(case)
        starts = range(0, len(ops), length)
        runs = [ops[start : start + length] for start in starts]
        rests = [ops[:start] + ops[start + length :] for start in starts] if len(runs) > 2 else []
        candidates = [kept for kept in (*runs, *rests) if any(map(_computes, kept))]
        if any(accepts(lambda kept=kept: _part(case, kept)) for kept in candidates):
            length = min(length, len(operations_of(case)) // 2)
        else:
            length //= 2
    return case


def _computes(op: Operation) -> bool:
    return isinstance(op, graph.GraphOp | graph.FusionOp) and bool(op.operands)


def _with_fixed_sizes(case: Case) -> Case:
    dims = binding.bind_dimensions(case.model.module, case.dims)
    module = compile(case.model, pipeline=[], dims=dims).module
    passes.InlineFusionsPass().apply(new_context(), module)
    module.attributes.clear()
    return Case(case.name, Model(module, case.model.weights))


def _part(case: Case, kept: Sequence[Operation]) -> Case:
    """What the kept operations take from the others becomes an input."""
    block = Block()
    copies: dict[SSAValue, SSAValue] = {}
    inputs: list[Port] = []
    for op in kept:
        for operand in op.operands:
            if operand not in copies:
                type = tensor_type(operand)
                copies[operand] = block.insert_arg(type, len(inputs))
                copies[operand].name_hint = f"x{len(inputs)}"
                inputs.append(Port(f"x{len(inputs)}", type, type.element))
        block.add_op(op.clone(copies))
    own = set(kept)
    results = [
        copies[value]
        for op in kept
        if _computes(op)
        for value in op.results
        if not value.uses or any(use.operation not in own for use in value.uses)
    ]
    block.add_op(func.ReturnOp(*results))
    function = func.FuncOp("main", ((), ()), Region(block))
    types = map(tensor_type, results)
    interface.set_ports(
        function, inputs, [Port(f"y{n}", x, x.element) for n, x in enumerate(types)]
    )
    module = ModuleOp([function])
    verify(module)
    model = replace(model_of_module(module, {}), weights=case.model.weights)
    dims = binding.bind_dimensions(case.model.module, case.dims)
    return Case(case.name, model, {name: dims[name] for name in binding.model_dimensions(module)})
