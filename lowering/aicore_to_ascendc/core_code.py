"""Prints the body of a kernel for the AI Cores."""

from collections.abc import Mapping
from functools import cached_property

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.structure import unit_around
from ...dialects.aicore.unit_flags import operations_between
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import ceil_div
from ...dialects.common.traversal import walk
from ...targets import Target
from .expressions import Expression, binary, choice, literal
from .scalar_code import ScalarCode
from .scalar_floats import float_expression
from .signatures import Signature
from .tensors import Tensors
from .text import call
from .transfer_calls import TransferCall
from .vector_calls import print_vector_call

_PRELOAD_UNIT_BYTES = 2048
_ONLY_ON = {Unit.CUBE: "if ASCEND_IS_AIC", Unit.VECTOR: "if ASCEND_IS_AIV"}
_KEEPS_UNIT_FLAG = literal(2)
_FLIPS_UNIT_FLAG = literal(3)


class CoreCode(ScalarCode):
    def __init__(self, signature: Signature, signatures: Mapping[str, Signature], target: Target):
        super().__init__()
        self.signature = signature
        self.signatures = signatures
        self.target = target
        self.kernel = signature.kernel
        self.tensors = Tensors(self)
        signature.bind(self)
        if self._unit_flag_blocks:
            # A fixpipe that stores rows reads L0C in that order, and must follow the cube.
            self.issue("AscendC::SetMMRowMajor")
        for parameter in self.kernel.body.block.args:
            if isinstance(parameter.type, aicore.BufferType) and signature.table is None:
                self.tensors.add(parameter, self.get(parameter))

    @cached_property
    def _unit_flag_blocks(self) -> set[Block]:
        flags = (op for op in walk(self.kernel) if isinstance(op, aicore.SetFlagOp))
        return {op.parent for op in flags if op.per_block is not None and op.parent is not None}

    def _unit_flag_block_of(self, op: Operation) -> Block | None:
        return next((block for block in self._unit_flag_blocks if block.is_ancestor(op)), None)

    def print_special(self, op: Operation) -> None:
        match op:
            case aicore.OnOp():
                with self.inside(_ONLY_ON[op.unit.data]):
                    self.print_block(op.body.block)
            case aicore.BufferOp():
                self._print_buffer(op)
            case aicore.BlockIdOp():
                block_id = Expression(f"BlockId<{self.signature.cores}>()")
                if self.signature.is_called:
                    block_id -= Expression("first")
                self.define(op.result, block_id)
            case aicore.SubBlockIdOp():
                self.define(op.result, Expression(f"SubBlockId<{self.signature.cores}>()"))
            case aicore.BlockCountOp():
                count = "blocks" if self.signature.is_called else "AscendC::GetBlockNum()"
                self.define(op.result, Expression(count))
            case aicore.ScalarFloatOp():
                operands = [self.get(item) for item in op.items]
                self.define(op.result, float_expression(op.function, operands))
            case aicore.ScalarStoreOp() if unit_around(op) is Unit.MIX:
                with self.inside(_ONLY_ON[op.unit]):
                    self.print_scalar_access(op)
            case aicore.ScalarLoadOp() | aicore.ScalarStoreOp():
                self.print_scalar_access(op)
            case aicore.Instruction() if unit_around(op) is Unit.MIX:
                with self.inside(_ONLY_ON[op.unit]):
                    self._print_instruction(op)
            case aicore.Instruction():
                self._print_instruction(op)
            case aicore.SyncOp():
                self._print_sync(op)
            case aicore.CallOp():
                callee = self.signatures[op.callee.root_reference.data]
                given = map(self.get, (op.first_block, op.blocks, *op.arguments))
                needs = map(self.signature.implicit, callee.needs)
                self.issue(f"Call<{callee.name}>", *given, *needs, *callee.own_state)
            case aicore.PreloadOp():
                callee = self.signatures[op.callee.root_reference.data]
                units = ceil_div(self.target.icache.line_bytes, _PRELOAD_UNIT_BYTES)
                cores = map(self.get, (op.first_block, op.blocks))
                self.issue(f"Preload<{callee.name}>", *cores, self.get(op.lines) * units)
            case _:
                super().print_special(op)

    def _print_buffer(self, op: aicore.BufferOp) -> None:
        if op.address is None:
            raise error_at(op, "this buffer has no address; run aicore-allocate first")
        address = literal(op.address)
        if op.memory is Memory.SCRATCH:
            address = Expression(call("OwnScratch", self.signature.implicit("scratch"))) + address
        if op.rotation is not None:
            address += self.get(op.slot) * op.size_bytes
        self.tensors.add(op.result, address)

    def _print_instruction(self, op: aicore.Instruction) -> None:
        if op.pipe is Pipe.V:
            print_vector_call(op, self.tensors)
        else:
            TransferCall(op, self.tensors, self._unit_flag(op)).print()

    def _unit_flag(self, op: aicore.Instruction) -> Expression:
        """A result's last mmad sets the flag of each of its blocks, and its fixpipe clears them."""
        block = self._unit_flag_block_of(op) if op.pipe in (Pipe.M, Pipe.FIX) else None
        if block is None:
            return literal(0)
        flag = _FLIPS_UNIT_FLAG
        for loop in operations_between(op, block):
            if isinstance(loop, scf.ForOp):
                following = self.get(loop.body.block.args[0]) + self.get(loop.step)
                flag = choice(binary("slt", following, self.get(loop.ub)), _KEEPS_UNIT_FLAG, flag)
        return flag

    def _print_sync(self, op: aicore.SyncOp) -> None:
        match op:
            case aicore.FlagOp():
                if op.is_between(Pipe.M, Pipe.FIX) and self._unit_flag_block_of(op) is not None:
                    return
                function = "SetFlag" if isinstance(op, aicore.SetFlagOp) else "WaitFlag"
                event = f"AscendC::HardEvent::{op.source.data.name}_{op.destination.data.name}"
                self.issue(f"AscendC::{function}<{event}>", self.get(op.id))
            case aicore.PipeBarrierOp():
                is_part_of_store = op.pipe.data is Pipe.FIX and isinstance(
                    op.next_op, aicore.FixpipeOp
                )
                if not is_part_of_store:
                    self.issue(f"AscendC::PipeBarrier<PIPE_{op.pipe.data.name}>")
            case aicore.SetCrossFlagOp():
                function = f"AscendC::CrossCoreSetFlag<{op.mode}, PIPE_{op.pipe.data.name}>"
                self.issue(function, self.get(op.id))
            case aicore.WaitCrossFlagOp():
                self.issue("AscendC::CrossCoreWaitFlag", self.get(op.id))
            case aicore.NotifyOp() | aicore.WaitEventOp():
                self.print_event(op, self.signature.implicit("events"))
            case aicore.RaiseCounterOp():
                self.issue("RaiseCounter", self.signature.implicit("counters"), self.get(op.id))
            case aicore.ExpectCounterOp():
                self.issue("ExpectCounter", "expected", *map(self.get, op.items))
            case aicore.WaitCounterOp():
                counters = self.signature.implicit("counters")
                self.issue("WaitCounter", counters, "expected", *map(self.get, op.items))
            case aicore.ResetCounterOp():
                self.issue("ResetCounter", self.signature.implicit("counters"), self.get(op.id))
            case _:
                super().print_special(op)
