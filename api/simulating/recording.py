"""Records a launch on the stand-ins for a model's tensors, in the place of running it."""

from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue

from ...dialects.common import sizes
from ...dialects.common.sizes import Size, Symbolic
from ...errors import InputError
from ...frontends.triton.arguments import Arguments
from ...frontends.triton.model_tensors import ModelTensor
from .compiling import written_memories
from .decorators import Call
from .our_route import Compiled


def has_model_tensors(values: Iterable[object]) -> bool:
    return any(isinstance(value, ModelTensor) for value in values)


def record(call: Call, grid: Sequence[Size], example: Arguments, compiled: Compiled) -> None:
    """`example` has the arguments that the kernel was compiled for."""
    if call.pre_hooks:
        raise InputError("a configuration with a pre_hook cannot be part of a model")
    for name in example.constants:
        if isinstance(size := call.named[name], Symbolic):
            raise InputError(
                f"the constexpr '{name}' is {size}, which is only known at launch; "
                "use a number, and loop over the rest"
            )
    tensors: dict[str, ModelTensor] = {}
    for name in example.signature.memories:
        if not isinstance(tensor := call.named[name], ModelTensor):
            raise InputError(f"argument '{name}' is an array, but must be a tensor of the model")
        tensors[name] = tensor
    for name in written_memories(compiled.program):
        if tensors[name].is_input:
            raise InputError(
                f"the kernel stores to '{name}', an input of the node; store to a new_empty tensor"
            )
    arguments: list[SSAValue | Size] = [tensor.value for tensor in tensors.values()]
    for name in example.signature.scalar_names:
        given = call.named[name]
        arguments.append(given if isinstance(given, Symbolic) else example.scalars[name])
    blocks = sizes.product([*grid, compiled.kernel.parts])
    recorder = next(iter(tensors.values())).recorder
    recorder.launch(compiled.kernel.op, [*arguments, *grid], blocks)
