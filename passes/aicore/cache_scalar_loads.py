from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects import aicore, model
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import users, walk
from ...dialects.model import interface


@dataclass(frozen=True)
class CacheScalarLoadsPass(ModulePass):
    """Let scalar loads of read-only tensors go through the data cache.

        aicore.scalar_load i32 %table[%at]   ->   aicore.scalar_load i32 %table[%at] cached

    That cache does not see stores. So it marks a load only if, at every launch and call of its
    kernel, the buffer is a weight, a constant, or an input that no output updates. It leaves alone
    a buffer that a loop or a branch chooses, a kernel that nothing runs, and the kernels of the
    AICPU and the SDMA engine. Run it after any pass that gives a kernel other tensors.
    """

    name = "aicore-cache-scalar-loads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for parameter in _read_only_parameters(op):
            for user in users(parameter):
                if isinstance(user, aicore.ScalarLoadOp):
                    user.cached = UnitAttr()


def _read_only_parameters(module: ModuleOp) -> set[SSAValue]:
    """The kernels' parameters that only ever stand for read-only tensors."""
    tensors = _read_only_tensors(module)
    arguments = _arguments_by_parameter(module)
    parameters: set[SSAValue] = set()
    # The first round finds those of launched kernels, and the next those of their sub-kernels.
    while True:
        read_only = tensors | parameters
        found = {parameter for parameter, given in arguments.items() if given <= read_only}
        if found == parameters:
            return parameters
        parameters = found


def _read_only_tensors(module: ModuleOp) -> set[SSAValue]:
    """The tensors that the runtime lets no kernel write."""
    tensors: set[SSAValue] = set()
    for function in interface.functions(module):
        tensors |= set(function.body.block.args) - set(interface.states(function))
        for op in walk(function):
            if isinstance(op, model.WeightOp | model.ConstantOp):
                tensors.add(op.result)
    return tensors


def _arguments_by_parameter(module: ModuleOp) -> dict[SSAValue, set[Item]]:
    """What the launches and calls pass. A kernel that has neither is left out."""
    kernels = {op.sym_name: op for op in module.ops if isinstance(op, aicore.KernelOp)}
    arguments: dict[SSAValue, set[Item]] = defaultdict(set)
    for op in walk(module):
        if isinstance(op, aicore.LaunchOp | aicore.CallOp):
            parameters = kernels[op.callee.root_reference].body.block.args
            for parameter, argument in zip(parameters, op.arguments, strict=True):
                arguments[parameter].add(argument)
    return arguments
