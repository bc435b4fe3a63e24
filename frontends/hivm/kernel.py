"""Converts a HIVM module into an aicore module that launches it on a grid of any size."""

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Block, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory, Unit
from ...dialects.common.control import MAX_PROGRAMS
from ...dialects.common.editing import remove_dead_code
from ...dialects.common.emitter import Int
from ...dialects.common.syntax import INDEX
from ...dialects.common.verification import verify
from ...errors import InputError
from ...passes.aicore.cache_scalar_loads import CacheScalarLoadsPass
from ...targets import Target
from ..triton.launch_module import GRID, launch_module
from ..triton.signature import ArrayArgument, ScalarArgument, Signature
from .arithmetic import converted
from .core import Core
from .functions import Functions, grid_arguments, own_arguments, role_of
from .grid import Grid
from .ir import MemRefType, Op, Unsupported, Value
from .memrefs import end_of_ub
from .operations import CONVERTERS
from .views import View, is_float, width_of


def expect_a_910b(target: Target) -> None:
    """The other chips have other libraries, and other forms of HIVM."""
    features = target.features
    if features.combined_core or features.direct_paths or target.chip.vector_cores_per_cube != 2:
        raise InputError(f"the vendor's code can be imported only for a 910B, not {target.name}")


def import_kernel(functions: Functions, signature: Signature, target: Target) -> builtin.ModuleOp:
    """The signature has the functions' own arguments, in their order."""
    expect_a_910b(target)
    kernel = _KernelImporter(functions, signature).kernel()
    blocks = target.max_blocks(functions.unit)
    if (compiled_blocks := functions.compiled_blocks) is not None:
        if compiled_blocks > blocks:
            raise functions.first.error(
                f"this kernel was compiled for {compiled_blocks} {functions.unit} blocks, "
                f"but {target.name} has {blocks}"
            )
        blocks = compiled_blocks
    memories = zip(signature.memories, kernel.body.block.args, strict=False)
    written = [name for name, buffer in memories if _is_written(buffer)]
    module = launch_module(kernel, signature, written, max_blocks=blocks)
    verify(module)
    # The vendor's code reads through the data cache. Other aicore IR says for itself how it reads.
    CacheScalarLoadsPass().apply(Context(), module)
    return module


def _is_written(buffer: SSAValue) -> bool:
    users = (use.operation for use in buffer.uses)
    return any(isinstance(op, aicore.Instruction) and op.written_buffer is buffer for op in users)


class _KernelImporter:
    def __init__(self, functions: Functions, signature: Signature):
        self.functions = functions
        self.signature = signature
        buffers = [aicore.BufferType.of(Memory.GM)] * len(signature.memories)
        scalar_names = [*signature.scalar_names, *GRID]
        self.block = Block(arg_types=[*buffers, *[INDEX] * len(scalar_names)])
        names = [*signature.memories, *scalar_names]
        self.parameters = dict(zip(names, self.block.args, strict=True))
        for name, parameter in self.parameters.items():
            if name.isascii() and name.isidentifier():
                parameter.name_hint = name

    def kernel(self) -> aicore.KernelOp:
        functions = self.functions
        for unit, function in functions.by_unit.items():
            if functions.unit is Unit.MIX:
                part = aicore.OnOp(unit, Block())
                part.location = function.location
                self.block.add_op(part)
                self._convert(function, unit, part.body.block)
            else:
                self._convert(function, unit, self.block)
        remove_dead_code(self.block)
        kernel = aicore.KernelOp(
            "kernel" if functions.name == "main" else functions.name,
            self.block,
            unit=aicore.UnitAttr(functions.unit),
            # The vendor's compiler only makes sets and waits alternate in the program's order.
            lenient_flags=builtin.UnitAttr(),
            # Triton's integers wrap, and hashes rely on that.
            wrapping_integers=builtin.UnitAttr(),
        )
        kernel.location = functions.first.location
        return kernel

    def _convert(self, function: Op, unit: Unit, block: Block) -> None:
        is_mix = self.functions.unit is Unit.MIX
        core = Core(block, CONVERTERS, end_of_ub(function))
        core.location = function.location
        core.sub_block_count = 2 if is_mix and unit is Unit.VECTOR else 1
        # No core starts if the grid is empty.
        sizes = [core.index(self.parameters[name], 1, MAX_PROGRAMS) for name in GRID]
        meanings: dict[Value, Int | View] = dict(zip(grid_arguments(function), sizes, strict=True))
        for value, argument in zip(own_arguments(function), self.signature.arguments, strict=True):
            try:
                meanings[value] = self._own_argument(core, value, argument)
            except Unsupported as reason:
                raise function.error(f"argument '{argument.name}': {reason}") from None

        def body() -> None:
            region = function.regions[0]
            for value in region.arguments:
                if role_of(value) is not None:
                    meanings[value] = self._runtime_argument(core, value)
            core.convert(region, [meanings[value] for value in region.arguments])
            core.location = function.location

        grid = Grid(core, sizes)
        if self.functions.compiled_blocks is None:
            grid.run_in_turn(unit, is_mix, body)
        else:
            grid.run_as_compiled(function, body)

    def _own_argument(
        self, core: Core, value: Value, argument: ArrayArgument | ScalarArgument
    ) -> Int | View:
        if isinstance(argument, ScalarArgument):
            passed_type = "f32" if is_float(value.type) else value.type
            limit = 2 ** (width_of(passed_type) - 1)
            low, high = (0, 1) if value.type == "i1" else (-limit, limit - 1)
            number = core.index(self.parameters[argument.name], low, high)
            return converted(core, number, passed_type, value.type)
        type = MemRefType.of(value.type)
        start: Int = 0
        if argument.is_shifted:
            start = core.index(self.parameters[argument.start_name], 0)
        buffer = self.parameters[argument.memory]
        start_bytes = start * argument.element.size_bytes
        # In global memory, a bool takes a byte.
        element = "i8" if type.element == "i1" else type.element
        sizes = [0 if size is None else size for size in type.shape]
        return View(buffer, element, start_bytes, 0, (), ()).recast(element, sizes)

    def _runtime_argument(self, core: Core, value: Value) -> Int | View:
        """All but the workspace serve only operations that are skipped or refused."""
        if not value.is_memref:
            return 0
        size_bytes = self.functions.workspace_bytes if role_of(value) == "workspace" else 0
        # The code adds its block's share of the whole workspace, but scratch is that share already.
        start_bytes = 0 - core.block_index * size_bytes
        buffer = core.memory(Memory.SCRATCH, size_bytes)
        return View(buffer, "i8", start_bytes, 0, (size_bytes,), (1,))
