"""`sfumato.simulate(kernel)[grid](*args, **constexprs)`."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...dialects.common.elements import Array
from ...errors import InputError
from ...frontends.hivm.toolchain import compile_to_hivm
from ...frontends.loaded import Model
from ...frontends.triton.arguments import Arguments, bind_arguments, check_grid, grid_sizes
from ...frontends.triton.launch_module import dimensions_for
from ...frontends.triton.model_tensors import Examples
from ...frontends.triton.ttir import check_options, installed_triton
from ...targets import DEFAULT_TARGET, TargetSource, load_target
from ..profiling.profile import Profile
from ..program import Program
from .compiling import COMPILERS, Compiler, written_memories
from .decorators import Call, jit_function_in, resolve
from .our_route import Compiled
from .recording import has_model_tensors, record

if TYPE_CHECKING:
    from ...runtime.reports.report import Report


def simulate(
    kernel: Any,
    compiler: str = "sfumato",
    target: TargetSource | None = None,
    check: bool = True,
    cache: str = "cold",
) -> Launcher:
    """Launch a Triton kernel on the simulated chip, as `simulate(kernel)[grid](*args)`.

    `compiler` is `sfumato` or `vendor`. `check` and `cache` are as for `Program.run`.
    """
    installed_triton()
    jit_function_in(kernel)
    if compiler not in COMPILERS:
        raise InputError(f"unknown compiler '{compiler}'; use {' or '.join(COMPILERS)}")
    chip = load_target(DEFAULT_TARGET if target is None else target)
    return Launcher(kernel, Compiler(compiler, chip), check, cache)


@dataclass(frozen=True)
class Launcher:
    kernel: Any
    compiler: Compiler
    check: bool
    cache: str

    def __getitem__(self, grid: object) -> Launch:
        return Launch(self, grid)

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise InputError("a launch needs a grid: simulate(kernel)[grid](*args)")


@dataclass(frozen=True)
class _Run:
    """A compiled kernel with the arguments of one launch."""

    program: Program
    arguments: Arguments
    dims: dict[str, int]


@dataclass(frozen=True)
class Launch:
    """A kernel with its grid. Each method takes the kernel's arguments."""

    launcher: Launcher
    grid: object

    def __call__(self, *args: object, **kwargs: object) -> Report:
        """Compute the values in place, check for races and time the launch."""
        options = self.launcher
        with self._launching(args, kwargs) as run:
            result = run.program.run(
                run.arguments.memories, options.check, options.cache, dims=run.dims
            )
        run.arguments.store(result.outputs)
        return result.report

    def time(self, /, *args: object, **kwargs: object) -> Report:
        """Only time the launch. The arrays stay as they are."""
        return self._time(self._prepare(args, kwargs))

    def profile(self, /, *args: object, **kwargs: object) -> Profile:
        """As a launch, but it also records what each pipe did."""
        options = self.launcher
        with self._launching(args, kwargs) as run:
            profile = run.program.profile(
                run.arguments.memories, run.dims, options.check, options.cache
            )
        run.arguments.store(profile.outputs)
        return profile

    def compile(self, /, *args: object, **kwargs: object) -> Program:
        """The program that a launch with these arguments runs."""
        return self._prepare(args, kwargs).program

    def model(self, /, *args: object, **kwargs: object) -> Model:
        """The kernel at the tile level, to print or to compile with passes of your own."""
        call = self._resolve(args, kwargs)
        return self._by_us(call, self._bind(call)).model

    def inputs(self, /, *args: object, **kwargs: object) -> tuple[dict[str, Array], dict[str, int]]:
        """The arrays and dimensions with which that program, or that model, runs this launch."""
        run = self._prepare(args, kwargs)
        return run.arguments.memories, run.dims

    def record(self, /, *args: object, **kwargs: object) -> None:
        """In a custom operation of a model, add this launch on the model's tensors."""
        call = self._resolve(args, kwargs)
        grid = grid_sizes(self.grid, {**call.options, **call.named})
        example = self._bind(call)
        check_grid(list(map(Examples().of, grid)))
        record(call, grid, example, self._by_us(call, example))

    def emit(self, folder: str | os.PathLike[str], /, *args: object, **kwargs: object) -> Report:
        """Write Ascend C, as `Program.emit` does, with these arguments as its sample."""
        run = self._prepare(args, kwargs)
        return run.program.emit(folder, run.arguments.memories, run.dims)

    def hivm(self, /, *args: object, **kwargs: object) -> str:
        """What the vendor's compiler makes of the kernel. `sfumato run` takes it as a file."""
        call = self._resolve(args, kwargs)
        arguments = bind_arguments(call.function, call.named)
        target = self.launcher.compiler.target
        return compile_to_hivm(
            call.function, arguments.signature, arguments.constants, call.options, target
        )

    @contextmanager
    def _launching(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Generator[_Run]:
        """Runs the autotuner's hooks, and undoes what they did if the launch fails."""
        if has_model_tensors([*args, *kwargs.values()]):
            raise InputError("a model's tensors have no values yet; use `record` to launch on them")
        call = self._resolve(args, kwargs)
        run = self._compile(call)
        run.arguments.expect_writable(written_memories(run.program))
        memories = run.arguments.memories.items() if call.pre_hooks else ()
        before = {name: memory.copy() for name, memory in memories if memory.flags.writeable}
        try:
            for hook in call.pre_hooks:
                hook()
            yield run
        except BaseException:
            run.arguments.store(before)
            raise

    def _prepare(self, args: Sequence[object], kwargs: Mapping[str, object]) -> _Run:
        return self._compile(self._resolve(args, kwargs))

    def _resolve(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        launcher = self.launcher
        check_options(kwargs.keys() - jit_function_in(launcher.kernel).arg_names)

        def time_us(call: Call) -> float:
            return self._time(self._compile(call)).time_us

        return resolve(launcher.kernel, args, kwargs, (launcher.compiler, launcher.cache), time_us)

    def _by_us(self, call: Call, arguments: Arguments) -> Compiled:
        return self.launcher.compiler.by_us(call.function, arguments.signature, arguments.constants)

    @staticmethod
    def _bind(call: Call) -> Arguments:
        examples = Examples()
        return bind_arguments(call.function, {x: examples.of(y) for x, y in call.named.items()})

    def _compile(self, call: Call) -> _Run:
        sizes = grid_sizes(self.grid, {**call.options, **call.named})
        grid = check_grid(list(map(Examples().of, sizes)))
        arguments = self._bind(call)
        signature = arguments.signature
        compiler = self.launcher.compiler
        program = compiler.program_for(call.function, signature, arguments.constants, call.options)
        lengths = {name: memory.size for name, memory in arguments.memories.items()}
        return _Run(program, arguments, dimensions_for(signature, lengths, arguments.scalars, grid))

    def _time(self, run: _Run) -> Report:
        return run.program.time(run.dims, self.launcher.cache, inputs=run.arguments.memories)
