"""The kernels that write and read a private copy of a tensor.

The copies of a tensor lie one after the other in a buffer. `strides` gives, for the position of
each tensor among a kernel's parameters, the bytes from one copy to the next.
"""

from collections.abc import Mapping

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.common.editing import inserter_before, replace_by
from ....dialects.common.emitter import Emitter, Int, compute, item
from ....dialects.common.syntax import Item
from ....dialects.common.traversal import walk


def copying_kernel(
    original: aicore.KernelOp, blocks: int, members: int, strides: Mapping[int, int]
) -> aicore.KernelOp:
    """Each `members` blocks of it do all the original's `blocks`, and store into their own copy.

    It takes a buffer of copies for each stride, after the original's parameters. The first copy
    also stores the original's results, for later calls.
    """
    kernel = original.clone()
    body = kernel.body.block
    parameters = list(body.args)
    work = list(body.ops)
    identities = [x for x in walk(kernel) if isinstance(x, aicore.BlockIdOp | aicore.BlockCountOp)]
    stores = [
        op
        for op in walk(kernel)
        if isinstance(op, aicore.Instruction) and op.written_buffer in parameters
    ]
    for op in work:
        op.detach()

    scalars = Emitter(body.add_op, kernel.location)
    own = scalars.index(scalars.emit(aicore.BlockIdOp()).result, 0)
    number = own // members
    is_first = scalars.value(compute("eq", number, 0))
    copies: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}
    for position, stride in strides.items():
        buffer = body.insert_arg(aicore.BufferType.of(Memory.GM), len(body.args))
        buffer.name_hint = "copies"
        copies[parameters[position]] = buffer, scalars.value(number * stride)

    with scalars.loop(own % members, blocks, members) as block:
        in_place_of = {aicore.BlockIdOp: block, aicore.BlockCountOp: blocks}
        values = {kind: scalars.value(value) for kind, value in in_place_of.items()}
        for op in work:
            location = op.location
            scalars.emit(op).location = location
        if blocks > members:
            scalars.emit(aicore.PipeBarrierOp(Pipe.ALL))
    for op in identities:
        replace_by(op, values[type(op)])

    for store in stores:
        if store.destination in copies:
            inserter_before(store)(private := store.clone())
            _redirect(private, store.destination, *copies[store.destination])
        guard = scf.IfOp(is_first, [], Region(Block([scf.YieldOp()])))
        guard.location = store.location
        inserter_before(store)(guard)
        store.detach()
        Rewriter.insert_op(store, InsertPoint.at_start(guard.true_region.block))
    return kernel


def reading_kernel(
    original: aicore.KernelOp, members: int, strides: Mapping[int, int]
) -> aicore.KernelOp:
    """It takes buffers of copies in place of the tensors, and then its call's first block.

    Each `members` blocks of the launch read one copy.
    """
    kernel = original.clone()
    body = kernel.body.block
    first_block = body.insert_arg(IndexType(), len(body.args))
    first_block.name_hint = "first_block"
    for position, stride in strides.items():
        tensor = body.args[position]
        for load in dict.fromkeys(use.operation for use in tensor.uses):
            assert isinstance(load, aicore.Instruction)
            scalars = Emitter(inserter_before(load), load.location)
            own = scalars.index(scalars.emit(aicore.BlockIdOp()).result, 0)
            number = (own + scalars.index(first_block, 0)) // members
            _redirect(load, tensor, tensor, scalars.value(number * stride))
    return kernel


def _redirect(op: aicore.Instruction, tensor: SSAValue, copies: SSAValue, base: SSAValue) -> None:
    scalars = Emitter(inserter_before(op), op.location)

    def moved(offset: Item) -> Item:
        within: Int = offset if isinstance(offset, int) else scalars.index(offset)
        return item(scalars.index(base, 0) + within)

    op.set_addresses([(copies, moved(at)) if x is tensor else (x, at) for x, at in op.addresses])
