"""Prints the functions of a kernel for the AI Cores: its code, its entry and its launcher."""

from collections.abc import Mapping

from ...dialects.aicore import Unit
from ...targets import Target
from .core_code import CoreCode
from .rolling import listed, rolled
from .signatures import Signature, is_buffer
from .text import block, call, comment

_QUALIFIERS = {Unit.VECTOR: "__vector__", Unit.CUBE: "__cube__", Unit.MIX: "__mix__(1, 2)"}
_WITH_CROSS_FLAGS = {**_QUALIFIERS, Unit.VECTOR: "__mix__(0, 1)", Unit.CUBE: "__mix__(1, 0)"}


def kernel_functions(
    signature: Signature, signatures: Mapping[str, Signature], target: Target
) -> list[str]:
    code = CoreCode(signature, signatures, target)
    statements = code.statements(list(signature.kernel.body.block.ops))
    if signature.table is None:
        body = listed(statements)
    else:
        body = rolled(statements, signature.table.fill)
    lines = description(signature)
    if signature.is_called:
        lines += _sub_kernel(signature, body)
        arguments = [*signature.parameter_names, *signature.needs, *signature.own_state]
        body = [f"{call(f'Call<{signature.name}>', 0, 'AscendC::GetBlockNum()', *arguments)};"]
    if signature.is_launched:
        lines += [*_entry(signature, body), "", *_launcher(signature)]
    return lines


def description(signature: Signature) -> list[str]:
    """A comment with the model's nodes that the kernel computes."""
    lines = comment("From the aicore kernel", [signature.kernel.sym_name.data])
    runs = [run for run in signature.runs if run.node_names]
    if len(runs) == 1:
        lines += comment("It computes the nodes", runs[0].node_names)
    elif runs:
        lines += comment(
            f"The first of its {len(runs)} runs computes the nodes", runs[0].node_names
        )
    return lines


def launcher_head(signature: Signature) -> str:
    own = ["Address args"] if signature.table else signature.declared_parameters("Address")
    return call(f"void {signature.name}Launcher", "void* stream", "uint32_t blocks", *own)


def _sub_kernel(signature: Signature, body: list[str]) -> list[str]:
    parameters = signature.declared_parameters("GM_ADDR")
    parameters += [f"int32_t* {name}" for name in signature.own_state]
    head = call(
        "static __aicore__ __attribute__((noinline)) void Run",
        "int64_t first",
        "int64_t blocks",
        *parameters,
    )
    members = [
        f"static constexpr Cores cores = {signature.cores};",
        f"static constexpr int copies = {signature.kernel.copy_count};",
        "",
        "template <int Copy>",
        *block(head, body),
    ]
    return block(f"struct {signature.name}", members, end="};")


def _entry(signature: Signature, body: list[str]) -> list[str]:
    if signature.kernel.signals_other_cores:
        # In this mode the launch waits until all its cores are free, so they cannot deadlock.
        qualifiers = f"__schedmode__(1) __global__ {_WITH_CROSS_FLAGS[signature.unit]}"
    elif "counters" in signature.needs:
        qualifiers = f"__schedmode__(1) __global__ {_QUALIFIERS[signature.unit]}"
    else:
        qualifiers = f"__global__ {_QUALIFIERS[signature.unit]}"
    start = ["AscendC::InitSocState();"]
    start += [f"int32_t {name}[kCounters] = {{}};" for name in signature.own_state]
    parameters = signature.declared_parameters("GM_ADDR")
    if signature.table is not None:
        parameters = ["GM_ADDR table"]
        pointer = f"__gm__ {signature.name}Args*"
        start.append(f"const auto args = reinterpret_cast<{pointer}>(table);")
    head = call(f"{qualifiers} void {signature.name}Entry", *parameters)
    return block(head, [*start, *body, "AscendC::PipeBarrier<PIPE_ALL>();"])


def _launcher(signature: Signature) -> list[str]:
    if signature.table is None:
        pairs = zip(signature.parameters, signature.parameter_names, strict=True)
        arguments = [f"(GM_ADDR){name}" if is_buffer(value) else name for value, name in pairs]
        arguments += [f"(GM_ADDR){need}" for need in signature.needs]
    else:
        arguments = ["(GM_ADDR)args"]
    launch = call(f"{signature.name}Entry<<<blocks, 0, stream>>>", *arguments)
    return block(launcher_head(signature), [f"{launch};"])
