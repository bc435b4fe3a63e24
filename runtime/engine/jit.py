"""numba's decorators and raw memory, behind types that pyright can check."""

import hashlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from .machine_code_cache import MachineCodeCache

numba: Any = importlib.import_module("numba")
extending: Any = importlib.import_module("numba.extending")
cgutils: Any = importlib.import_module("numba.core.cgutils")
llvm: Any = importlib.import_module("llvmlite.ir")

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True}


def compiled(function: _Function) -> _Function:
    """For a function that only other compiled functions call."""
    return numba.njit(
        function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS
    )


def entry_point(function: _Function) -> _Function:
    """For a function that Python calls. Its machine code, callees included, is cached on disk."""
    # numba would notice a change to the function's own file only, so name the code by all of them.
    folder = Path(__file__).parent
    sources = [*sorted(folder.rglob("*.py")), folder.parents[1] / "dialects/aicore/hardware.py"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    function.__qualname__ += f"_{digest[:12]}"
    dispatcher = numba.njit(function, **_OPTIONS)
    dispatcher._cache = MachineCodeCache(function)
    return dispatcher


def bound(function: _Function, *example: Any) -> _Function:
    """An entry point for arguments like these. Finding their types would be most of a call."""
    dispatcher: Any = function
    types: list[Any] = [numba.typeof(argument) for argument in example]
    return dispatcher.compile(tuple(types))


def intrinsic(result: Any, arguments: tuple[Any, ...], generate: Callable[..., Any]) -> Any:
    """A function of one to three arguments whose body is `generate(builder, *values)`, in LLVM."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return generate(builder, *values)

    typed = result(*arguments), lower

    # numba counts the parameters of the function that gives the types.
    def one(_context: Any, a: Any) -> Any:
        return typed

    def two(_context: Any, a: Any, b: Any) -> Any:
        return typed

    def three(_context: Any, a: Any, b: Any, c: Any) -> Any:
        return typed

    forms = one, two, three
    return extending.intrinsic(forms[len(arguments) - 1])


def _pointer_to(element: Any, llvm_type: Any) -> Any:
    def generate(builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, llvm_type.as_pointer())

    return intrinsic(numba.types.CPointer(element), (numba.int64,), generate)


def _reinterpret(result: Any, source: Any, llvm_type: Any) -> Any:
    def generate(builder: Any, value: Any) -> Any:
        return builder.bitcast(value, llvm_type)

    return intrinsic(result, (source,), generate)


def _generate_move(builder: Any, to: Any, source: Any, count: Any) -> None:
    pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in (to, source)]
    cgutils.raw_memcpy(builder, *pointers, count, 1)


def _generate_fill(builder: Any, to: Any, byte: Any, count: Any) -> None:
    pointer = builder.inttoptr(to, cgutils.voidptr_t)
    cgutils.memset(builder, pointer, count, builder.trunc(byte, llvm.IntType(8)))


# Each turns a host address into something to index.
as_u8 = _pointer_to(numba.uint8, llvm.IntType(8))
as_i8 = _pointer_to(numba.int8, llvm.IntType(8))
as_u16 = _pointer_to(numba.uint16, llvm.IntType(16))
as_u32 = _pointer_to(numba.uint32, llvm.IntType(32))
as_i32 = _pointer_to(numba.int32, llvm.IntType(32))
as_i64 = _pointer_to(numba.int64, llvm.IntType(64))
as_f32 = _pointer_to(numba.float32, llvm.FloatType())
float_of_bits: Callable[[Any], Any] = _reinterpret(numba.float32, numba.uint32, llvm.FloatType())
bits_of_float: Callable[[Any], Any] = _reinterpret(numba.uint32, numba.float32, llvm.IntType(32))
move_bytes: Callable[[int, int, int], None] = intrinsic(
    numba.void, (numba.int64,) * 3, _generate_move
)
fill_bytes: Callable[[int, int, int], None] = intrinsic(
    numba.void, (numba.int64,) * 3, _generate_fill
)


class Record:
    """Declares a NumPy record by annotations. Compiled code sees its fields as attributes.

    An array field is `name: list[T] = array(*shape)`.
    """

    @classmethod
    def dtype(cls) -> np.dtype[Any]:
        fields: list[Any] = []
        for name, kind in cls.__annotations__.items():
            while getattr(kind, "__origin__", None) is list:
                kind = kind.__args__[0]
            element = (
                kind.dtype()
                if issubclass(kind, Record)
                else np.float64
                if kind is float
                else np.int64
            )
            fields.append((name, element, getattr(cls, name, ())))
        return np.dtype(fields, align=True)

    @classmethod
    def zeros(cls, *shape: int) -> Any:
        return np.zeros(shape, cls.dtype())


def array(*shape: int) -> Any:
    return cast(Any, shape)
