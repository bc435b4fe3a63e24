"""Prints the kernels that run beside the AI Cores, as plain C++.

An `aicpu` kernel runs on the AICPU or on the host. An `sdma` kernel is host code, which puts its
waits and prefetches on a stream.
"""

from xdsl.ir import Operation

from ...dialects import aicore
from ...dialects.aicore import Unit
from .expressions import literal
from .kernels import description
from .rolling import rolled
from .scalar_code import ScalarCode
from .signatures import Signature
from .text import block, call


class _TaskCode(ScalarCode):
    def __init__(self, signature: Signature):
        super().__init__()
        self.signature = signature
        self.stream = ["stream"] if signature.unit is Unit.SDMA else []
        signature.bind(self)

    def print_special(self, op: Operation) -> None:
        match op:
            case aicore.BlockIdOp() | aicore.SubBlockIdOp():
                self.define(op.result, literal(0))
            case aicore.BlockCountOp():
                self.define(op.result, literal(1))
            case aicore.ScalarLoadOp() | aicore.ScalarStoreOp() if not self.stream:
                self.print_scalar_access(op)
            case aicore.PrefetchOp():
                buffer, offset = op.addresses[0]
                address = self.get(buffer) + self.get(offset)
                self.issue("Prefetch", *self.stream, address, *map(self.get, op.fields.values()))
            case aicore.NotifyOp() | aicore.WaitEventOp():
                self.print_event(op, *self.stream, self.signature.implicit("events"))
            case aicore.PipeBarrierOp():
                pass  # A task does one thing after another anyway.
            case _:
                super().print_special(op)


def _body(signature: Signature) -> list[str]:
    assert signature.table is not None
    statements = _TaskCode(signature).statements(list(signature.kernel.body.block.ops))
    return rolled(statements, signature.table.fill)


def aicpu_entry_head(signature: Signature) -> str:
    return f"__global__ __aicpu__ uint32_t {signature.name}Entry(void* table)"


def aicpu_entry(signature: Signature) -> list[str]:
    start = f"const auto& args = *static_cast<{signature.name}Args*>(table);"
    body = [start, *_body(signature), "AscendC::DataStoreBarrier();", "return 0;"]
    return [*description(signature), *block(aicpu_entry_head(signature), body)]


def aicpu_launcher_head(signature: Signature) -> str:
    return f"void {signature.name}Launcher(void* stream, {signature.name}Args args)"


def aicpu_launcher(signature: Signature) -> list[str]:
    launch = f"{signature.name}Entry<<<1, 0, stream>>>(&args, sizeof(args));"
    return block(aicpu_launcher_head(signature), [launch])


def host_function(signature: Signature) -> list[str]:
    stream = ["void* stream"] if signature.unit is Unit.SDMA else []
    head = call(f"static void {signature.name}Task", *stream, f"{signature.name}Args args")
    return [*description(signature), *block(head, _body(signature))]
