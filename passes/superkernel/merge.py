from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from ...dialects import aicore, interface
from ...dialects.aicore import Memory, Unit
from ...dialects.diagnostics import error_at
from ...dialects.kernels import unused_symbol
from ...dialects.syntax import Item
from ..editing import erase, inserter_before
from ..emitter import Emitter, Int, ceil_divide, item, most
from ..set_target import target_of
from .barriers import barrier


@dataclass(frozen=True)
class MergePass(ModulePass):
    """Merge all launches into one SuperKernel, which calls them with a barrier in between.

        aicore.launch @a(...) blocks 48        aicore.kernel mix @superkernel(...) {
        aicore.launch @b(...) blocks 20   ->     aicore.call @a(...) blocks 48
                                                 // every core waits for every other
                                                 aicore.call @b(...) blocks 20
                                               }

    It has the kinds and the number of cores that its widest sub-kernel needs. A single launch
    stays as it is.
    """

    name = "superkernel-merge"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            launches = [inner for inner in function.walk() if isinstance(inner, aicore.LaunchOp)]
            if len(launches) > 1:
                _merge(op, function, launches)


def _unit(function: func.FuncOp, launch: aicore.LaunchOp) -> Unit:
    kernel = launch.find_kernel()
    assert isinstance(kernel, aicore.KernelOp)
    if launch.parent is not function.body.block:
        raise error_at(launch, "a launch in a loop or branch cannot be merged; disable superkernel")
    if any(isinstance(op, aicore.CallOp) for op in kernel.walk()):
        raise error_at(launch, f"{launch.callee} is a SuperKernel already, and cannot be merged")
    return kernel.unit.data


def _merge(module: ModuleOp, function: func.FuncOp, launches: list[aicore.LaunchOp]) -> None:
    units = [_unit(function, launch) for launch in launches]
    unit = units[0] if len(set(units)) == 1 else Unit.MIX
    operands = list(dict.fromkeys(value for launch in launches for value in launch.operands))
    pointer = aicore.BufferType.of(Memory.GM)
    body = Block(arg_types=[v.type if v.type == IndexType() else pointer for v in operands])
    inside: dict[SSAValue, SSAValue] = dict(zip(operands, body.args, strict=True))

    def mapped(value: Item) -> Item:
        return value if isinstance(value, int) else inside[value]

    for launch in launches:
        arguments = [mapped(argument) for argument in launch.arguments]
        call = aicore.CallOp(
            launch.callee.root_reference.data, arguments, mapped(launch.blocks), launch.node_names
        )
        for op in (*(barrier(unit) if body.ops else ()), call):
            body.add_op(op)
            for inner in op.walk():
                inner.location = launch.location
    kernel = aicore.KernelOp(unused_symbol(module, "superkernel"), body, unit=aicore.UnitAttr(unit))
    inserter_before(function)(kernel)

    host = Emitter(inserter_before(launches[-1]))
    per_block = target_of(module).chip.vector_cores_per_cube
    widths: list[Int] = []
    for blocks, kind in dict.fromkeys(
        zip((launch.blocks for launch in launches), units, strict=True)
    ):
        width = blocks if isinstance(blocks, int) else host.index(blocks, 0)
        widths.append(ceil_divide(width, per_block) if kind is Unit.VECTOR is not unit else width)
    host.emit(aicore.LaunchOp(kernel.sym_name.data, operands, item(most(*widths))))
    for launch in launches:
        erase(launch)
